/*
 * The backend of `mode: stack`: lwIP, on a link that is either an administrator's tap or a stream
 * to the NAT service, a second process with this same code. All of it runs in one thread.
 *
 * lwIP's callbacks only queue data and raise events, which `stack_wait` hands out as epoll would.
 * So nothing that calls into lwIP is ever called from inside it.
 */
#pragma once

#include "lib/network/backend.h"
#include "lib/service/service.h"

#include <lwip/ip_addr.h>
#include <lwip/netif.h>
#include <lwip/pbuf.h>

/* ---- Addresses ---- */

static inline ip_addr_t lwip_address(const struct address *address) {
    bool v4 = address_is_v4(address);
    size_t skip = v4 ? V4_OFFSET : 0;
    ip_addr_t converted = IPADDR6_INIT(0, 0, 0, 0);
    IP_SET_TYPE_VAL(converted, v4 ? IPADDR_TYPE_V4 : IPADDR_TYPE_V6);
    memcpy(&converted.u_addr, address->bytes + skip, sizeof address->bytes - skip);
    return converted;
}

static inline struct address address_from_lwip(const ip_addr_t *given, uint16_t port) {
    struct address address = address_at_port(address_wildcard(true), port);
    size_t skip = IP_IS_V4(given) ? V4_OFFSET : 0;
    memcpy(address.bytes + skip, &given->u_addr, sizeof address.bytes - skip);
    return address;
}

/* ---- Packets, for what lwIP does not do with them ---- */

struct ip_packet {
    struct span whole;
    uint8_t protocol;
    struct address source; /* with ports under TCP and UDP */
    struct address destination;
    struct span transport; /* from its header on, of which at least eight bytes are there */
};

/* The end may be cut off. Returns false, with at most the addresses, if there is no `transport`. */
bool packet_parse(struct span bytes, struct ip_packet *packet);

/* Returns the errno if it is ICMP's "destination unreachable", with the packet that it quotes. */
int packet_failure(const struct ip_packet *packet, struct ip_packet *quoted);

/* Whether it is the first packet of a TCP connection. */
bool packet_opens_connection(const struct ip_packet *packet);

/* Whether lwIP may have it from a tap. It has at least one byte, and need not have `transport`. */
bool screening_admits(const struct ip_packet *packet);

/* These two are for the NAT service's link, which has no checksums. */
void packet_send_datagram(const struct address *source, const struct address *destination,
                          struct span payload);
/* Tells `sender` that what it sent to `target` has failed. */
void packet_send_failure(uint8_t protocol, const struct address *sender,
                         const struct address *target, int error);

/* ---- The link ---- */

struct link {
    netif_init_fn initialize;
    void (*receive)(void);
    bool (*flush)(void); /* returns whether nothing is left; may be NULL */

    /* Our address towards the peer. Returns false if there is no route. */
    bool (*source_for)(const struct address *peer, struct address *own);

    /* Where a published port is on the link. */
    struct address (*published_address)(uint32_t port_index);
};

extern const struct link tap_link;
extern const struct link nat_link;
extern const struct link *stack_link;
extern struct netif stack_interface;
extern int link_fd;

/* On the NAT service's link, a published port's number is its index in the plan plus this. */
enum {
    FIRST_NAT_PORT = 1
};

extern uint16_t tap_mtu;

/* Takes each packet from the NAT service's link. */
extern void (*nat_link_handler)(const struct ip_packet *packet);

/* Gives the packet to lwIP, as its own whatever the destination. */
void nat_link_deliver(const struct ip_packet *packet);
bool nat_link_is_closed(void);

/* ---- The stack ---- */

void heap_setup(void);
void stack_setup(const struct link *link, int fd);
int stack_wait(struct epoll_event *events, int capacity, int timeout);

/* Gives a frame to lwIP. `packet` is what it holds, or NULL. */
void stack_input(struct span frame, const struct ip_packet *packet);

/* To be called whenever TCP may have got something to time. */
void timers_arm(void);

/* Returns the milliseconds until it must run again, or -1. */
int timers_serve(void);

/* ---- Sockets ---- */

enum socket_kind {
    SOCKET_FREE,
    SOCKET_LISTENER,
    SOCKET_STREAM,
    SOCKET_DATAGRAMS,
};

struct stream {
    struct tcp_pcb *pcb; /* NULL once lwIP has let go of it */
    struct pbuf *first;  /* received and not yet read, linked by `next` */
    struct pbuf *last;
    size_t offset; /* into the first */
    bool is_established;
    bool received_end;
    bool wants_room;
    struct stack_socket *next_client;
    struct address peer;
};

struct listener {
    struct tcp_pcb *pcb;
    struct stack_socket *first_client;
    struct stack_socket *last_client;
    uint32_t client_count;
};

struct datagrams {
    struct udp_pcb *pcb;
    struct datagram *first;
    struct datagram *last;
    size_t queued_bytes;
    struct address own; /* of a connected one */
};

struct stack_socket {
    enum socket_kind kind;
    int error; /* -errno */
    bool is_watched;
    struct event_tag tag;
    union {
        struct stream stream;
        struct listener listener;
        struct datagrams datagrams;
    };
};

void sockets_setup(void);

/* Returns NULL if there are too many. */
struct stack_socket *socket_create(enum socket_kind kind);
void socket_destroy(struct stack_socket *socket);
int socket_id(const struct stack_socket *socket);
struct stack_socket *socket_at(int id);

void socket_watch(struct stack_socket *socket, struct event_tag tag);
void socket_raise(struct stack_socket *socket, uint32_t events);
bool sockets_have_events(void);
int sockets_take_events(struct epoll_event *events, int capacity);

/* ---- TCP. Calls with an identifier are those of `struct net_backend`. ---- */

int listener_open(const struct address *own, uint32_t port_index);
int listener_accept(int id, uint32_t index, struct address *peer);
void listener_close(struct stack_socket *socket);

/* Makes a socket of a connection that lwIP has made, or returns NULL. */
struct stack_socket *stream_adopt(struct tcp_pcb *pcb);
void stream_establish(struct stack_socket *socket);

int stream_open(const struct address *peer, enum net_event event, uint32_t index);
int stream_connect(int id, const struct address *peer);

/* Copies out the oldest bytes that have come, which stay until they are consumed. */
size_t stream_peek(const struct stack_socket *socket, struct span space);
size_t stream_unread(const struct stack_socket *socket);
void stream_consume(struct stack_socket *socket, size_t size);
long stream_receive(struct stack_socket *socket, struct span space);

/* How much a send would take. After 0, EPOLLOUT tells of more. */
size_t stream_room(struct stack_socket *socket);
long stream_send(struct stack_socket *socket, struct span data);

/* lwIP calls this in place of its own tcp_send_fin. */
err_t stream_queue_end(struct tcp_pcb *pcb);

void stream_finish_sending(int id);
void stream_close(struct stack_socket *socket);
void stream_reset(struct stack_socket *socket);

/* Fails the connection that the quoted packet was to open. */
void streams_handle_failure(const struct ip_packet *quoted, int error);

/* What peers have yet to acknowledge. The end of a stream counts as one byte. */
struct backlog streams_backlog(void);
void streams_reset_all(void);

/* ---- UDP ---- */

int datagrams_listen(const struct address *own, uint32_t port_index);
int datagrams_open(const struct address *peer, enum net_event event, uint32_t index);
long datagrams_receive_from(int id, struct span space, struct address *peer, struct address *own);
long datagrams_send_to(int id, struct span data, const struct address *peer,
                       const struct address *own);
long datagrams_send(struct stack_socket *socket, struct span data);
void datagrams_close(struct stack_socket *socket);
void datagrams_handle_failure(const struct ip_packet *quoted, int error);
