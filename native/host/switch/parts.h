/* What the files of this folder offer each other. Functions return a value or -errno. */
#pragma once

#include "host/switch/call.h"
#include "host/switch/switch.h"
#include "lib/network/host_address.h"

/* ---- The mode ---- */

/* Whether the workload is handed the host's sockets. Otherwise every byte is relayed. */
extern bool hands_in_sockets;
extern bool workload_is_fenced;
extern bool shares_network;

/* ---- Network namespaces ---- */

enum place {
    PLACE_INSIDE,  /* the workload's */
    PLACE_GATEWAY, /* at the other end of its eth0, where every other address is local */
    PLACE_HOST,
    PLACE_OTHER, /* one that the workload has made */
};

void places_setup(int network_fd, bool with_gateway);

/* Leaves the helper threads no more than what it takes to make sockets. */
void places_drop_capabilities(void);

/* Makes a non-blocking socket. */
int place_socket(enum place place, int family, int type, int protocol);
enum place socket_place(int socket);

/* Gives the workload its eth0. Returns whether that has IPv6. */
bool gateway_setup(int network_fd);

/* The workload's addresses on eth0. */
static inline struct address address_of_workload(bool v4) {
    return v4 ? address_v4(169, 254, 1, 1)
              : (struct address){.bytes = {0xfd, 0x00, 0x6c, 0x73, [15] = 1}};
}

/*
 * Only a local address can connect to ::1. So that a client from elsewhere does not appear to be on
 * the loopback, those of fd00:6c73:4::/96 are local too, and it gets the one that ends in its own.
 */
enum {
    STAND_IN_PREFIX_LENGTH = 96
};

static inline struct address address_standing_in_for(const struct address *v4_client) {
    struct address address = {.bytes = {0xfd, 0x00, 0x6c, 0x73, 0x00, 0x04}};
    memcpy(address.bytes + V4_OFFSET, v4_client->bytes + V4_OFFSET,
           sizeof address.bytes - V4_OFFSET);
    return address;
}

/* The kernel derives it from the hardware address. */
static inline struct address address_on_link(void) {
    return (struct address){.bytes = {0xfe, 0x80, [10] = 0x6c, 0xff, 0xfe, 0x73, 0x00, 0x01}};
}

/* Where the gateway reaches a listener. Only IPv4 can be routed to a loopback address. */
static inline struct address address_from_gateway(bool v4, uint16_t port) {
    return address_at_port(v4 ? address_loopback(true) : address_of_workload(false), port);
}

enum {
    MARK_OWN_ICMP = 1 /* The gateway sends no ICMP without it. */
};

/* ---- Sockets ---- */

/* Our copy of the socket that a call names. */
struct guest_socket {
    int fd;
    int family;
    int protocol; /* IPPROTO_TCP for MPTCP too */
    enum place place;
};

/* Our copy of the address that it passes. */
struct guest_address {
    union {
        union host_address inet;
        struct sockaddr_storage storage;
    };
    socklen_t size;
};

static inline bool family_is_inet(int family) {
    return family == AF_INET || family == AF_INET6;
}

static inline int family_of(const struct address *address) {
    return address_is_v4(address) ? AF_INET : AF_INET6;
}

/* As host_address_from, but for a socket of this family. */
socklen_t address_for_family(const struct address *address, int family, union host_address *host);

int socket_get(int socket, int level, int option);
int socket_set(int socket, int level, int option, int value);
uint64_t socket_cookie(int socket);
int socket_tcp_state(int socket);
bool socket_blocks(int socket);
struct address socket_own_address(int socket);
int socket_bind(int socket, int family, const struct address *address);
int socket_connect(int socket, int family, const struct address *address);

/* Connects a socket of the workload's without waiting, whether or not it blocks. */
int socket_start_connecting(int socket, const struct guest_address *address);

/*
 * What another connect would say, with no way to start a connection: 0, -EALREADY, -EISCONN, the
 * failure, or -EINVAL if the socket is free to be connected.
 */
int socket_conclude(int socket, int family);
int socket_disconnect(int socket);

/* ---- The calls ---- */

long take_connect(const struct call *call, const struct guest_socket *socket,
                  const struct guest_address *address);
long take_bind(const struct call *call, const struct guest_socket *socket,
               const struct guest_address *address);
long take_listen(const struct call *call, const struct guest_socket *socket);
long take_name_query(const struct call *call, const struct guest_socket *socket);

/* Makes a call that stays inside, just as it was asked. */
long call_inside(const struct call *call, const struct guest_socket *socket,
                 const struct guest_address *address);

/* Makes it now, as this process. */
int call_make(const struct call *call, int socket, const struct guest_address *address);

/* Makes it in a process that has the caller's files and identity. */
void stand_ins_setup(int procfs);
long stand_in_for(const struct call *call, int socket, const struct guest_address *address);

/* ---- Blocking connects ---- */

/* Takes what starting a connect has returned, and makes the call wait if the socket blocks. */
long wait_if_blocking(const struct call *call, int socket, int family, int result);
void waits_handle_event(uint32_t index);

/* Ends the calls that wait for this socket, if there are any, and its attempt with them. */
void waits_fail(int socket, int error);
int waits_serve(void);

/* ---- Handing sockets in ---- */

void options_setup(void);

/* Returns a non-blocking TCP socket in the place, with the options that were set on `old`. */
int options_make_like(const struct guest_socket *old, enum place place);

void swap_setup(void);

/* Puts `fresh` wherever the caller's process has `old`. */
int swap_socket(const struct call *call, int old, int fresh);

/* Whether the epoll set, which is ours, still has what it was given under this number. */
bool swap_set_has(int set, int number);

/* What getsockname and getpeername are to say of a connection that we have made. */
void names_remember(int socket, const struct address *own, const struct address *peer);

/* Returns 0 if the socket now listens on the host, 1 if it is to stay inside, or -errno. */
int listener_hand_in(const struct call *call, const struct guest_socket *socket);
void listeners_handle_client(uint32_t index);

/* Frees the port inside if the workload has closed the listeners that it was handed for it. */
void listeners_sweep(uint16_t port);

/* The address that the workload has bound for a listener that is handed in, or NULL. */
const struct address *listener_name(int socket);

/* ---- Relays ---- */

enum {
    INNER,
    OUTER,
};

struct relay_end {
    struct peer_socket socket;
    bool has_sent_all;   /* Its stream from the other end is over. */
    uint32_t held_start; /* of what has been read from the other end and waits to be written */
    uint32_t held_size;
};

struct relay {
    bool is_open;
    struct relay_end ends[2];
    void (*prepare)(struct relay *relay); /* Takes the events until both ends are connected. */
    union {
        struct {
            struct call call;
            struct guest_socket socket;
            struct guest_address address;
            struct address peer;
            int64_t grace_ends; /* 0 once the call has been answered or waits for the socket */
            int former_limit;
        } out;
        struct {
            struct address client;
            struct address target;
            unsigned attempt;
            bool is_exact;
        } in;
    };
};

/* Memory that counts only where it is touched, even on a host that does not overcommit. */
void *reserve_sparse(size_t size);

void relays_reserve(void);

/* NULL if there are too many. */
struct relay *relay_open(void);
struct relay *relay_next(const struct relay *previous);

/* Under which the end is watched, as NET_EVENT_CONNECTION. */
uint32_t relay_index(const struct relay *relay, int end);

/* Gives the end a new, watched socket in the place. */
int relay_make_end(struct relay *relay, int end, enum place place, int family);
int relay_adopt(struct relay *relay, int end, int socket);
void relay_close_end(struct relay *relay, int end);
void relay_start(struct relay *relay);

/* Both ends see a reset. */
void relay_abort(struct relay *relay);
void relay_take_events(uint32_t index, uint32_t events);

/* From now on, relays only deliver what the workload wrote and then close. */
void relays_end_workload(void);

/* Tries to send on every relay, also on those that were full. */
void relays_retry(void);
uint32_t relays_count(void);
uint64_t relays_bytes_sent(void);

/* Connects the workload's socket to a relay. `peer` is what the address means on the host, or NULL
 * for the loopback of the workload that this sandbox joins. */
long outward_dial(const struct call *call, const struct guest_socket *socket,
                  const struct guest_address *address, const struct address *peer);
int outward_serve(void);
void outward_abandon(void);

void inward_setup(const struct net_setup *net);
void inward_handle_client(uint32_t index);
void inward_handle_door_client(void);
int inward_serve(void);
void inward_close(void);

/* The workload is about to listen on the port, or has. */
void inward_note_listener(uint16_t port);
bool inward_has_listened(uint16_t port);

/* Lets a listener that is handed in share a published port, and then leaves the clients to it. */
void inward_share(uint32_t index);
void inward_retire(uint32_t index);
int inward_resume(uint32_t index);

/* ---- UDP ---- */

void datagrams_setup(const struct net_setup *net, bool with_gateway, bool with_v6);
void datagrams_handle_gateway(uint32_t index);
void datagrams_handle_query(uint32_t index);

/* Sends what the workload has left behind. */
void datagrams_finish(void);

/* A datagram does not say who sent it, so reports name the last caller that connected there. */
void datagrams_note_caller(const struct call *call, const struct address *target);

/* The workload wants this address for itself. */
void datagrams_yield(const struct address *address);

void local_clients_note_bind(int socket, const struct address *address);
void local_client_send(const struct packet *packet, const void *payload);
void local_client_handle_reply(uint32_t index);
