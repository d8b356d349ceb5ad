/*
 * How lwIP is built: its callback interface alone, in one thread, on one interface.
 *
 * Its congestion control is Reno. It sends selective acknowledgements, and does not use those that
 * it gets.
 */
#pragma once

#define NO_SYS 1
#define SYS_LIGHTWEIGHT_PROT 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_STATS 0
#define LWIP_TIMERS 0 /* timers.c runs them, and only while they have work */

#define MEM_LIBC_MALLOC 1 /* for its types only: heap.c stands in for lwIP's mem.c */
#define MEMP_MEM_MALLOC 1
#define MEM_ALIGNMENT 8

#define LWIP_SINGLE_NETIF 1
#define LWIP_HAVE_LOOPIF 0
#define LWIP_CHECKSUM_CTRL_PER_NETIF 1
#define LWIP_CHKSUM_ALGORITHM 3
#define IP_DEFAULT_TTL 64
#define IP_REASS_MAX_PBUFS 256
#define ARP_QUEUEING 1
#define ARP_QUEUE_LEN 64
#define ARP_TABLE_SIZE 120

/* The policy gives the addresses and the routes. */
#define LWIP_IPV6 1
#define LWIP_IPV6_SCOPES 0
#define LWIP_IPV6_MLD 0
#define LWIP_IPV6_AUTOCONFIG 0
#define LWIP_IPV6_SEND_ROUTER_SOLICIT 0
#define LWIP_IPV6_DUP_DETECT_ATTEMPTS 0
#define LWIP_ND6_ALLOW_RA_UPDATES 0
#define LWIP_ND6_NUM_NEIGHBORS 120
#define LWIP_ND6_NUM_DESTINATIONS 120
#define MEMP_NUM_ND6_QUEUE 64
#define IPV6_FRAG_COPYHEADER 1 /* for 64-bit pointers */

#define TCP_MSS 16000 /* near the most that lwIP's 16-bit sums take; a smaller MTU lowers it */
#define LWIP_WND_SCALE 1
#define TCP_RCV_SCALE 3
#define TCP_WND (256 * 1024)
#define TCP_SND_BUF (256 * 1024)
#define TCP_SND_QUEUELEN 2048
#define TCP_SNDLOWAT 1024
#define TCP_WND_UPDATE_THRESHOLD (2 * TCP_MSS)
#define TCP_OOSEQ_MAX_PBUFS 512
#define LWIP_TCP_SACK_OUT 1
#define TCP_LISTEN_BACKLOG 1
#define TCP_SYNMAXRTX 12
#define TCP_TMR_INTERVAL 25 /* milliseconds; at lwIP's own 250, each lost packet costs seconds */
#define LWIP_TCP_PCB_NUM_EXT_ARGS 1

#define LWIP_HOOK_TCP_ISN(own, own_port, peer, peer_port) random_number()
#define LWIP_HOOK_TCP_INPACKET_PCB(pcb, header, size, first_size, rest, data)                      \
    (screening_admits_segment(pcb, header, (first_size) ? (uint8_t *)((header) + 1) : (rest),      \
                              (first_size) == (size) ? (size) : 0, (data)->tot_len)                \
         ? ERR_OK                                                                                  \
         : ERR_VAL)
#define LWIP_HOOK_IP4_ROUTE_SRC(source, destination) netif_default
#define LWIP_HOOK_ND6_GET_GW(interface, destination) tap_next_hop(destination)
