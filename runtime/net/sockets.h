/*
 * Sockets. Each has its own channel from the start, so epoll registrations made before a
 * connect stay good. Connecting on the private loopback queues the channel's other end on the
 * listener, without any service. Clients of a published port arrive on channels that net owns.
 */
#pragma once

#include "files/ends.h"
#include "ipc/dns.h"
#include "ipc/packet_channel.h"
#include "net/envelope.h"
#include "net/socket_addresses.h"

#include <netinet/in.h>
#include <sys/socket.h>

static inline struct socket *socket_at(uint32_t endpoint) {
    return &tables()->sockets[endpoint % MAX_ENDPOINTS];
}

/* An option's value, whether or not the program has set it. */
int socket_option(const struct socket *socket, int level, int name);

/* Returns -ENOPROTOOPT, with a message that names the option if Linux has it. */
long socket_refuse_option(int level, int name);

/* Sets on a host socket what the program has set so far. */
void socket_pass_options(const struct socket *socket, int host_fd);

/* How much of its ring a stream may fill, by the buffer sizes that have been set. */
uint32_t socket_send_capacity(uint32_t endpoint);

/* Lets net know of SO_LINGER, for a socket whose process ends without closing it. */
void socket_publish_linger(uint32_t endpoint);

/* Takes the error that a call should report once, or 0. */
int socket_take_error(uint32_t endpoint);

/* The answer to SIOCATMARK, or an error. */
long socket_is_at_mark(const struct description *description);

bool listener_has_client(uint32_t listener);

/* The socket's state, once it has taken note of how a connect through net has gone. */
enum socket_state socket_settle(uint32_t endpoint);

/* 0 once no connect is under way. Waits for that if the description and MSG_ flags allow. */
long socket_await_connection(const struct description *description, int flags);

/* The same for a step that net takes at once, so that only a signal ends the wait. */
long socket_await_net(uint32_t endpoint);

/* Puts a question to net. The caller awaits the answer on the result, and releases that. */
struct description *socket_ask(const struct dial *dial);

/* Asks net whether datagrams from `port` can go there. Returns 0 or why not. */
long socket_ask_route(enum dial_kind kind, uint16_t port, const struct address *target);

/* For a sandbox with no way out: reports the destination, and returns the error. */
long socket_refuse_route(const struct socket *socket, const struct address *target);

/* ---- Sockets that keep message boundaries ---- */

long record_send(const struct description *description, struct transfer *transfer);
long record_receive(const struct description *description, struct transfer *transfer);
long record_next_size(uint32_t endpoint);
uint32_t datagram_poll(uint32_t endpoint, uint32_t wanted);

/* With the lock held. Returns the size, -EAGAIN if it does not fit, or another error. */
long record_put(uint32_t receiver, const struct origin *origin, struct transfer *transfer);

/* The same for a record that starts with some bytes of the runtime's own. */
long record_put_prefixed(uint32_t receiver, const struct origin *origin, const void *prefix,
                         uint32_t prefix_size, struct transfer *transfer);

static inline bool socket_is_internet(const struct socket *socket) {
    return socket->settings.protocol != 0;
}

/* UDP-Lite and ping sockets count too. */
static inline bool socket_is_udp(const struct socket *socket) {
    return socket_is_internet(socket) && socket->settings.type == SOCK_DGRAM;
}

static inline bool socket_is_ping(const struct socket *socket) {
    return socket->settings.protocol == IPPROTO_ICMP || socket->settings.protocol == IPPROTO_ICMPV6;
}

static inline bool socket_wants_times(const struct socket *socket) {
    return socket_option(socket, SOL_SOCKET, SO_TIMESTAMP) ||
           socket_option(socket, SOL_SOCKET, SO_TIMESTAMPNS);
}

bool udp_port_is_published(uint16_t port);
/* UDP-Lite's options: how much of a datagram its checksum covers, and must cover. */
enum {
    SEND_COVERAGE = 10,
    RECEIVE_COVERAGE = 11,
    UDP_HEADER_SIZE = 8,
};

long udp_send(const struct description *description, struct transfer *transfer);

long ping_send(uint32_t endpoint, struct transfer *transfer);

/* Returns 0 or why a ping cannot go there. It replaces a wildcard with the loopback's address. */
long ping_check_route(const struct socket *socket, struct address *target);

long netlink_send(uint32_t endpoint, struct transfer *transfer);
long netlink_bind(struct socket *socket, guest_ptr bytes, int size);
long netlink_check_destination(guest_ptr bytes, int size);

/* The socket's own name, or with NULL the kernel's. */
long netlink_write_name(const struct socket *socket, guest_ptr bytes, guest_ptr size_address);

long control_messages_read(const struct socket *socket, const struct msghdr *message,
                           struct envelope *envelope);
uint32_t control_messages_rights_capacity(const struct socket *socket,
                                          const struct msghdr *message);
void control_messages_write(const struct socket *socket, struct msghdr *message,
                            const struct envelope *envelope);

/* ---- Unix names ---- */

long unix_name_read(guest_ptr bytes, int size, struct unix_name *name);
long unix_name_write(const struct unix_name *name, guest_ptr bytes, guest_ptr size_address);
bool unix_name_is_path(const struct unix_name *name);
bool unix_name_same(const struct unix_name *first, const struct unix_name *second);
uint16_t unix_name_chain(const struct unix_name *name);

struct peer_request unix_name_request(const struct unix_name *name);

/*
 * These make or find a path's node and note its identity. The first also invents a missing name,
 * and returns 1 if the endpoint's socket is now bound on the host too.
 */
long unix_name_create(struct unix_name *name, uint32_t endpoint);
long unix_name_look_up(struct unix_name *name);

/* Has fs offer net the host's socket of this name, for the endpoint's next dial. */
long unix_name_offer(const struct unix_name *name, uint32_t endpoint);

/* Everything below needs the tables' lock. */

enum {
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORT_COUNT = 28232,
};

uint16_t socket_next_ephemeral_port(void);

/* The type may have SOCK_NONBLOCK. Returns a held description, or NULL. */
struct description *socket_create(int family, int type, int protocol);

/* A port of 0 picks a free one. */
long socket_bind(uint32_t endpoint, struct address address);
long socket_bind_unix(uint32_t endpoint, const struct unix_name *name);
void socket_unbind(uint32_t endpoint);
void socket_link_to_port(uint32_t endpoint);
bool socket_port_is_taken(uint32_t endpoint);

/* The socket for `target`, or with NULL for any address on the port. 0 if there is none. */
uint32_t socket_find_listener(uint16_t port, const struct address *target);
uint32_t socket_find_datagram_receiver(int protocol, uint16_t port, const struct address *target,
                                       const struct address *source);

/* Returns the endpoint that has the name, or -ECONNREFUSED or -EPROTOTYPE. */
long socket_find_unix(const struct unix_name *name, int type);

long socket_listen(uint32_t endpoint);
void socket_stop_listening(uint32_t endpoint);

/* Tells net which listener has the published port now. */
void socket_update_published(uint16_t port);
void socket_nudge_net(void);

/* Whether a bound socket receives what is sent to `target`. */
bool socket_covers(const struct socket *socket, const struct address *target);

/* For an IPv6 socket. */
bool socket_serves_v4_too(const struct socket *socket);

/* Whether a listener, or for UDP any bound socket, gets what is sent there. */
bool socket_address_is_served(int protocol, const struct address *target);

/* In a container, opens the socket's port outside too. It waits, so the lock must not be held. */
long opened_ports_open(const struct socket *socket);

/* Has net close what no other socket serves, once this one has stopped. */
void opened_ports_release(const struct socket *socket);

/* Queues the other end of the socket's channel on a listener. */
void socket_connect(uint32_t endpoint, uint32_t listener);

/* Gives the other end of a socket's channel to net, which connects it. */
void socket_dial(uint32_t endpoint, const struct dial *dial);

/* For the housekeeper: takes what net has sent to the sockets that it is for. */
void packets_deliver(void);
void listeners_share_arrivals(void);
void peer_client_admit(const struct peer_client *client);
void udp_deliver(const struct packet *packet, struct transfer *payload);

/* Returns 0, -EFAULT, or -EAGAIN if the packet channel is full. */
long packet_send_to_net(const struct packet *packet, struct transfer *payload);

/* Lets net close what it holds for a socket that gives up its port. */
void udp_release_port(struct socket *socket);

/* Puts the other end of a socket's channel into use, connected to it. */
void socket_make_peer(uint32_t endpoint, const struct socket_settings *settings);

/* Returns a client's endpoint, which nothing names yet, or 0. */
uint32_t listener_take_client(uint32_t listener);

/* Unbinds a socket that is closing, and returns the state bits to close its channel with. */
uint32_t socket_closing(uint32_t endpoint);

/* For recovery. */
void socket_forget_chains(uint32_t endpoint);
void socket_restore_chains(uint32_t endpoint);

/* 0 if a held description is a socket, or else the error that socket calls give. */
static inline long check_socket(const struct description *description) {
    if (!description) {
        return -EBADF;
    }
    return description->kind == KIND_SOCKET ? 0 : -ENOTSOCK;
}
