/* Connections that are relayed: each is a relay whose inner end is a socket of ours. */
#pragma once

#include "host/switch/call.h"
#include "host/switch/sockets.h"
#include "lib/network/relay.h"
#include "lib/service/events.h"

struct connection {
    struct relay relay;
    struct relay_socket inner;
    bool inner_has_ended; /* Reading it has found the orderly end. */
    struct span to_peer;  /* These two have been read from one end, and wait for the other. */
    struct span to_workload;
    void (*prepare)(struct connection *); /* Takes the events until both ends are connected. */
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

void connections_setup(void);

/* NULL if there are too many. */
struct connection *connection_open(void);

/* As relay_next. */
struct connection *connection_next(const struct connection *previous);

/* Makes the socket one of the connection's two ends, and returns it. It passes -errno on. */
int connection_adopt(struct connection *connection, struct relay_socket *end, int socket);

/* Both ends are connected. */
void connection_start(struct connection *connection);

/* Both ends see a reset. */
void connection_abort(struct connection *connection);
void connection_handle_event(struct event_tag tag, uint32_t events);

/* From now on, connections only deliver what the workload wrote and then close. */
void connections_end_workload(void);
