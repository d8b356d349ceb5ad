/*
 * UDP is always relayed, because a host socket could be aimed anywhere with each send. Raw sockets
 * in the gateway take what leaves through eth0, and the resolver has sockets on the loopback. The
 * rest is the net service's flows, published ports and resolver, for which this replaces their
 * packet channel.
 */
#include "host/switch/datagrams.h"

#include "host/switch/gateway.h"
#include "host/switch/netns.h"
#include "host/switch/sockets.h"
#include "host/switch/switch.h"
#include "ipc/dns.h"
#include "lib/confine/fail.h"
#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/resolver.h"

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LARGEST_PACKET = UINT16_MAX + 1,
    GATEWAY_BUFFER_SIZE = 4 * 1024 * 1024,
    KNOWN_CALLERS = 16,
    FINAL_TURNS = 64,
};

/* Indexed by whether it is for IPv4. */
static int gateway_sockets[2] = {-1, -1};
static int error_sockets[2] = {-1, -1};

static struct resolver {
    struct address address;
    int socket;
} resolvers[RESOLVER_ADDRESS_COUNT] = {{.socket = -1}, {.socket = -1}, {.socket = -1}};

static struct known_caller {
    struct address target;
    struct request_header header;
} callers[KNOWN_CALLERS];

static struct known_caller *caller_slot(const struct address *target) {
    return &callers[(target->port + target->bytes[sizeof target->bytes - 1]) % KNOWN_CALLERS];
}

void datagrams_note_caller(const struct call *call, const struct address *target) {
    *caller_slot(target) = (struct known_caller){*target, call_describe(call)};
}

struct request_header datagrams_caller_at(const struct address *target) {
    if (address_same(&caller_slot(target)->target, target)) {
        return caller_slot(target)->header;
    }
    struct request_header header = {.syscall = SYS_sendto};
    memcpy(header.name, plan->workload, strnlen(plan->workload, sizeof header.name - 1));
    return header;
}

/* A raw socket takes no port in an address. */
static void send_raw(int socket, struct span data, struct address from, struct address to) {
    to.port = 0;
    backend_send_to(socket, data, &to, &from);
}

static void inject(const struct address *from, struct address to, const void *payload,
                   size_t size) {
    static struct {
        struct udphdr header;
        char payload[LARGEST_PAYLOAD];
    } datagram;
    size_t total = sizeof datagram.header + size;
    datagram.header = (struct udphdr){
        .source = htons(from->port), .dest = htons(to.port), .len = htons((uint16_t)total)};
    memcpy(datagram.payload, payload, size);
    send_raw(gateway_sockets[address_is_v4(&to)], (struct span){(char *)&datagram, total}, *from,
             to);
}

static uint16_t checksum(const void *bytes, size_t size) {
    uint32_t sum = 0;
    for (size_t offset = 0; offset < size; offset += sizeof(uint16_t)) {
        uint16_t word;
        memcpy(&word, (const char *)bytes + offset, sizeof word);
        sum += word;
    }
    sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

/* The codes are those that a connected socket reports. IPv6 has none for ENETUNREACH. */
static void inject_error(const struct packet *packet) {
    bool v4 = address_is_v4(&packet->remote);
    bool is_refused = packet->error == ECONNREFUSED;
    struct address workload = address_of_workload(v4);
    struct udphdr ports = {.source = htons(packet->port), .dest = htons(packet->remote.port)};
    struct {
        struct icmphdr icmp;
        struct iphdr ip;
        struct udphdr udp;
    } old = {{.type = ICMP_DEST_UNREACH, .code = is_refused ? ICMP_PORT_UNREACH : ICMP_NET_UNKNOWN},
             {.version = 4, .ihl = sizeof(struct iphdr) / 4, .protocol = IPPROTO_UDP},
             ports};
    struct {
        struct icmp6_hdr icmp;
        struct ip6_hdr ip;
        struct udphdr udp;
    } new = {{.icmp6_type = ICMP6_DST_UNREACH,
              .icmp6_code = is_refused ? ICMP6_DST_UNREACH_NOPORT : ICMP6_DST_UNREACH_ADMIN},
             {.ip6_flow = htonl(6U << 28), .ip6_nxt = IPPROTO_UDP},
             ports};
    memcpy(&old.ip.saddr, workload.bytes + V4_OFFSET, sizeof old.ip.saddr);
    memcpy(&old.ip.daddr, packet->remote.bytes + V4_OFFSET, sizeof old.ip.daddr);
    old.icmp.checksum = checksum(&old, sizeof old);
    memcpy(&new.ip.ip6_src, workload.bytes, sizeof workload.bytes);
    memcpy(&new.ip.ip6_dst, packet->remote.bytes, sizeof workload.bytes);
    struct span message =
        v4 ? (struct span){(char *)&old, sizeof old} : (struct span){(char *)&new, sizeof new};
    send_raw(error_sockets[v4], message, packet->remote, workload);
}

static const struct resolver *resolver_at(const struct address *address) {
    for (size_t i = 0; i < RESOLVER_ADDRESS_COUNT; i++) {
        if (resolvers[i].socket >= 0 && address_same(&resolvers[i].address, address)) {
            return &resolvers[i];
        }
    }
    return NULL;
}

bool packet_send_to_guest(const struct packet *packet, const void *payload) {
    struct address from = packet->remote;
    const struct resolver *resolver = resolver_at(&from);
    if (packet->kind == PACKET_ERROR) {
        inject_error(packet);
    } else if (packet->kind == PACKET_FROM_CLIENT && address_is_loopback(&from)) {
        local_client_send(packet, payload);
    } else if (packet->kind == PACKET_FROM_CLIENT) {
        inject(&from, address_from_gateway(address_is_v4(&from), packet->port), payload,
               packet->size);
    } else if (resolver) {
        struct address client =
            address_at_port(address_loopback(address_is_v4(&from)), packet->port);
        backend_send_to(resolver->socket, (struct span){(char *)payload, packet->size}, &client,
                        &from);
    } else {
        inject(&from, address_at_port(address_of_workload(address_is_v4(&from)), packet->port),
               payload, packet->size);
    }
    return true;
}

static void send_out(struct packet *guest, struct span payload) {
    if (!datagram_port_reply(guest, payload)) {
        guest->caller = datagrams_caller_at(&guest->remote);
        flow_send(guest, payload);
    }
}

/* The kernel has checked the IP header, which only an IPv4 socket passes on. */
static bool take_datagram(bool v4) {
    static uint8_t bytes[LARGEST_PACKET];
    struct packet guest = {.kind = PACKET_DATAGRAM};
    struct address source;
    long size = backend_receive_from(
        gateway_sockets[v4], (struct span){(char *)bytes, sizeof bytes}, &source, &guest.remote);
    if (size < 0) {
        return size != -EAGAIN && size != -EBADF;
    }
    size_t start = v4 ? (size_t)(bytes[0] & 0xf) * 4 : 0;
    struct udphdr header;
    if ((size_t)size < start + sizeof header) {
        return true;
    }
    if (v4) {
        memcpy(guest.remote.bytes + V4_OFFSET, bytes + offsetof(struct iphdr, daddr), 4);
    }
    memcpy(&header, bytes + start, sizeof header);
    guest.port = ntohs(header.source);
    guest.remote.port = ntohs(header.dest);
    start += sizeof header;
    send_out(&guest, (struct span){(char *)bytes + start, (size_t)size - start});
    return true;
}

void datagrams_handle_gateway(uint32_t index) {
    for (int turn = 0; turn < DATAGRAMS_PER_TURN && take_datagram(index != 0); turn++) {
    }
}

void datagrams_finish(void) {
    for (int turn = 0; turn < FINAL_TURNS; turn++) {
        for (uint32_t v4 = 0; v4 < 2; v4++) {
            if (gateway_sockets[v4] >= 0) {
                datagrams_handle_gateway(v4);
            }
        }
    }
    for (uint32_t index = 0; index < RESOLVER_ADDRESS_COUNT; index++) {
        datagrams_handle_query(index);
    }
}

void datagrams_handle_query(uint32_t index) {
    const struct resolver *resolver = &resolvers[index % RESOLVER_ADDRESS_COUNT];
    for (int turn = 0; resolver->socket >= 0 && turn < DATAGRAMS_PER_TURN; turn++) {
        char message[DNS_MESSAGE_SIZE];
        struct address client;
        struct address own;
        long size = backend_receive_from(resolver->socket, (struct span){message, sizeof message},
                                         &client, &own);
        if (size < 0) {
            return;
        }
        struct packet guest = {.kind = PACKET_QUERY,
                               .port = client.port,
                               .remote = resolver->address,
                               .caller = datagrams_caller_at(&resolver->address)};
        if (address_is_loopback(&client)) {
            resolver_handle_query(&guest, (struct span){message, (size_t)size});
        }
    }
}

void datagrams_yield(const struct address *address) {
    for (struct resolver *resolver = resolvers; resolver < resolvers + RESOLVER_ADDRESS_COUNT;
         resolver++) {
        if (resolver->socket >= 0 && address->port == DNS_PORT &&
            (address_is_wildcard(address) || address_same(address, &resolver->address))) {
            close(resolver->socket);
            resolver->socket = -1;
        }
    }
}

struct address resolver_address(uint32_t index) {
    const struct address addresses[RESOLVER_ADDRESS_COUNT] = {
        address_of_resolver(), address_loopback(true), address_loopback(false)};
    return address_at_port(addresses[index], DNS_PORT);
}

/* One that cannot be bound is of a family that the kernel lacks, or is the workload's already. */
static void open_resolver(uint32_t index) {
    struct resolver *resolver = &resolvers[index];
    resolver->address = resolver_address(index);
    int family = family_of(&resolver->address);
    int socket = netns_socket(NETNS_WORKLOAD, family, SOCK_DGRAM, 0);
    if (socket >= 0 && socket_bind(socket, family, &resolver->address) == 0) {
        resolver->socket = socket;
        events_must_watch(socket, EPOLLIN, (struct event_tag){SWITCH_EVENT_QUERY, index});
    } else if (socket >= 0) {
        close(socket);
    }
}

static void must_set(int socket, int level, int option, int value) {
    must(socket_set(socket, level, option, value), "set up a socket in the gateway");
}

static int open_raw(bool v4, int protocol) {
    int socket = (int)must(netns_socket(NETNS_GATEWAY, v4 ? AF_INET : AF_INET6, SOCK_RAW, protocol),
                           "open a raw socket in the gateway");
    must_set(socket, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_FREEBIND : IPV6_FREEBIND, 1);
    return socket;
}

static void open_gateway(bool v4) {
    int socket = gateway_sockets[v4] = open_raw(v4, IPPROTO_UDP);
    must_set(socket, SOL_SOCKET, SO_RCVBUF, GATEWAY_BUFFER_SIZE);
    if (!v4) {
        must_set(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
        must_set(socket, IPPROTO_IPV6, IPV6_CHECKSUM, offsetof(struct udphdr, check));
    }
    events_must_watch(socket, EPOLLIN, (struct event_tag){SWITCH_EVENT_GATEWAY, v4});
    error_sockets[v4] = open_raw(v4, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
    must_set(error_sockets[v4], SOL_SOCKET, SO_MARK, MARK_OWN_ICMP);
    must_set(error_sockets[v4], SOL_SOCKET, SO_RCVBUF, 0); /* Nobody reads it. */
}

void datagrams_setup(const struct net_setup *net, bool with_gateway, bool with_v6) {
    resolver_setup(&net->names);
    for (uint32_t index = 0; index < RESOLVER_ADDRESS_COUNT; index++) {
        open_resolver(index);
    }
    if (with_gateway) {
        open_gateway(true);
    }
    if (with_v6) {
        open_gateway(false);
    }
    for (uint32_t index = 0; index < plan->port_count; index++) {
        if (plan->ports[index].protocol == PROTOCOL_UDP) {
            datagram_port_open(index, net->listeners[index]);
        }
    }
}
