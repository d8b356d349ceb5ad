/*
 * What carries net's bytes: the host's sockets (proxy.c) or lwIP (optional/stack/). network.h
 * describes the calls, and backend.c sends each to the backend that owns the identifier.
 */
#pragma once

#include "lib/network/network.h"
#include "lib/service/events.h"
#include "lib/service/service.h"

enum {
    FIRST_STACK_ID = 1 << 30 /* Identifiers below it are the host's descriptors. */
};

struct net_backend {
    int (*listen)(uint32_t port_index, int bound_socket);
    int (*accept)(int listener, uint32_t index, struct address *peer);
    int (*open_stream)(const struct address *peer, uint32_t index);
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

/*
 * Sets up a TCP socket of the host whose bytes are relayed, or a listener, whose connections
 * inherit it. The workload's own options stop at the relay, so these stand in for them.
 */
void proxy_tune(int socket);

/* Decides whether closing a TCP socket of the host, or dying with it, resets its connection. */
void proxy_reset_on_close(int socket, bool resets);

/* In place of the host's sockets. For set-up. */
void backend_use(const struct net_backend *backend);
