/*
 * What carries the bytes: the host's sockets (proxy.c), lwIP (optional/stack/), or the resolver
 * itself (resolver_streams.c). Each call goes to the backend that owns the identifier, returns a
 * count or -errno, and never blocks.
 */
#pragma once

#include "ipc/channel.h"
#include "lib/service/events.h"

enum net_event {
    NET_EVENT_WAKE,
    NET_EVENT_GUEST_ENDED,
    NET_EVENT_MANAGER,
    NET_EVENT_CLIENT,
    NET_EVENT_CONNECTION, /* on a relay's outer end */
    NET_EVENT_INNER,      /* on its inner end, if that is a socket */
    NET_EVENT_NAME_SERVER,
    NET_EVENT_FLOW,
    NET_EVENT_DATAGRAM,
    NET_EVENT_OFFER,
    NET_EVENT_BOUND_SOCKET,
    NET_EVENT_LINK, /* The backend has dealt with it. */
};

enum {
    FIRST_STACK_ID = 1 << 30, /* Identifiers below it are the host's descriptors. */
    FIRST_RESOLVER_ID = FIRST_STACK_ID + (1 << 29),
    DATAGRAMS_PER_TURN = 32, /* from one socket, which then stays ready */
};

static const uint32_t stream_events = EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLET;

/* As epoll_wait on `event_set`. Under `mode: stack`, packets move only in here. */
int backend_wait(struct epoll_event *events, int capacity, int timeout);

/* What the backend holds itself and would lose if net exited now. A host's kernel loses nothing. */
struct backlog {
    uint32_t closed_connections;
    uint64_t bytes; /* of open connections too */
};

struct backlog backend_backlog(void);

/* Just before net exits. */
void backend_finish(void);

/* For set-up. Clients come as NET_EVENT_CLIENT or NET_EVENT_DATAGRAM `port_index`. */
int backend_listen(uint32_t port_index, int bound_socket);

/* Returns the new connection's identifier; its readiness comes as NET_EVENT_CONNECTION `index`. */
int backend_accept(int listener, uint32_t index, struct address *peer);

/* The same for a connection that is yet to be made, whose readiness comes as `event`. */
int backend_open_stream(const struct address *peer, enum net_event event, uint32_t index);

/* Connects to a Unix socket in net's own root, which takes no time. */
int backend_connect_local(const char *path, uint32_t index);

/* The same for one that is connected already. It is closed if that fails. */
int backend_adopt_local(int fd, uint32_t index);

/* Starts connecting, and when called again says how it went: 0, -EINPROGRESS or the failure. */
int backend_connect(int connection, const struct address *peer);

int backend_open_datagrams(const struct address *peer, enum net_event event, uint32_t index);

/* For a published UDP port. `own` is the address that the client has reached. */
long backend_receive_from(int socket, struct span space, struct address *peer, struct address *own);
long backend_send_to(int socket, struct span data, const struct address *peer,
                     const struct address *own);

long backend_receive(int connection, struct span space);
long backend_send(int connection, struct span data);
void backend_finish_sending(int connection);

/* A TCP connection is reset, as it also is if this process ends with it open. */
void backend_close(int connection);

/* For a TCP connection whose peer is to get the rest of what was sent, and then its end. */
void backend_close_in_order(int connection);

/* Room for one payload, which lasts until the next packet is handled. */
struct span datagram_buffer(void);

struct net_backend {
    int (*listen)(uint32_t port_index, int bound_socket);
    int (*accept)(int listener, uint32_t index, struct address *peer);
    int (*open_stream)(const struct address *peer, enum net_event event, uint32_t index);
    int (*connect)(int connection, const struct address *peer);
    int (*open_datagrams)(const struct address *peer, enum net_event event, uint32_t index);
    long (*receive_from)(int socket, struct span space, struct address *peer, struct address *own);
    long (*send_to)(int socket, struct span data, const struct address *peer,
                    const struct address *own);
    long (*receive)(int connection, struct span space);
    long (*send)(int connection, struct span data);
    void (*finish_sending)(int connection);
    void (*close)(int connection);
    void (*close_in_order)(int connection);
    int (*wait)(struct epoll_event *events, int capacity, int timeout);
    struct backlog (*backlog)(void); /* may be NULL, like the next */
    void (*finish)(void);
};

extern const struct net_backend proxy_backend;

/* In place of the host's sockets. For set-up. */
void backend_use(const struct net_backend *backend);

/* For the identifiers from FIRST_RESOLVER_ID on. It needs only the calls that take a connection. */
void backend_use_for_resolver(const struct net_backend *backend);
