/*
 * Published ports. They listen from launch, so a client that comes before the program listens waits
 * in the host's backlog for a while. After that, a client that nothing listens for is turned away.
 */
#include "net/net.h"

#include "lib/network/patience.h"
#include "lib/service/service.h"

#include <errno.h>

enum {
    RETRY_MILLIS = 100, /* when descriptors or memory have run out */
    ACCEPTS_PER_TURN = 64,
};

static struct port {
    int listener;
    bool has_clients;
    bool has_listened;
    int64_t grace_ends; /* 0 until the first client comes */
    uint32_t queued;
    struct arrival arrivals[ARRIVAL_QUEUE_SIZE]; /* a copy that the guest cannot change */
} ports[MAX_PUBLISHED];

void ports_adopt(uint32_t index, int socket) {
    ports[index].listener = backend_listen(index, socket);
    if (plan->ports[index].protocol == PROTOCOL_UDP) {
        datagram_port_setup(index, ports[index].listener);
    }
}

void ports_setup(const int *listeners) {
    for (uint32_t index = 0; index < plan->port_count; index++) {
        ports_adopt(index, listeners[index]);
    }
}

/* The event may be older than an opened port's closing. */
void ports_handle_client(uint32_t index) {
    ports[index].has_clients =
        plan->ports[index].port && plan->ports[index].protocol == PROTOCOL_TCP;
}

static void abandon_queued(struct port *port, struct published_port *guest) {
    for (int i = 0; i < ARRIVAL_QUEUE_SIZE && !atomic_load(&guest->listener); i++) {
        uint32_t taken = atomic_load(&guest->taken);
        if (taken == port->queued) {
            return;
        }
        if (atomic_compare_exchange_strong(&guest->taken, &taken, taken + 1)) {
            connection_abandon(&port->arrivals[taken % ARRIVAL_QUEUE_SIZE]);
        }
    }
}

static void close_port(uint32_t index) {
    atomic_store(&shared->published[index].listener, 0);
    abandon_queued(&ports[index], &shared->published[index]);
    backend_close(ports[index].listener);
}

void ports_close(void) {
    for (uint32_t index = 0; index < plan->port_count; index++) {
        if (plan->ports[index].port) {
            close_port(index);
        }
    }
}

void ports_vacate(uint32_t index) {
    struct port *port = &ports[index];
    if (plan->ports[index].protocol == PROTOCOL_UDP) {
        datagram_port_forget(index);
    }
    close_port(index);
    port->has_clients = port->has_listened = false;
    port->grace_ends = 0;
}

/* Returns the milliseconds until it must run again, or -1. */
static int queue_clients(struct port *port, struct published_port *guest) {
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        if (port->queued - atomic_load(&guest->taken) >= ARRIVAL_QUEUE_SIZE) {
            return -1; /* The guest wakes net when it takes from a full queue. */
        }
        struct arrival arrival = {0};
        int error = connection_accept(port->listener, atomic_load(&guest->listener) != 0, &arrival);
        if (error == -EAGAIN) {
            port->has_clients = false;
            return -1;
        }
        if (error) {
            return error == -ECONNABORTED ? 0 : RETRY_MILLIS;
        }
        port->arrivals[port->queued % ARRIVAL_QUEUE_SIZE] = arrival;
        guest->arrivals[port->queued % ARRIVAL_QUEUE_SIZE] = arrival;
        atomic_store(&guest->queued, ++port->queued);
        if (atomic_load(&guest->is_shared)) {
            wire_alert_housekeeper();
        } else {
            endpoint_raise(atomic_load(&guest->listener), &net_wakeups);
        }
    }
    return 0;
}

static int serve_port(uint32_t index) {
    struct port *port = &ports[index];
    struct published_port *guest = &shared->published[index];
    port->has_listened |= atomic_load(&guest->listener) != 0;
    if (port->has_clients && !port->has_listened) {
        int left = start_up_grace_left(&port->grace_ends, index);
        if (left > 0) {
            return left;
        }
    }
    int timeout = port->has_clients ? queue_clients(port, guest) : -1;
    abandon_queued(port, guest);
    return timeout;
}

int ports_serve(void) {
    int soonest = -1;
    for (uint32_t index = 0; index < plan->port_count; index++) {
        soonest = sooner(soonest, serve_port(index));
    }
    return soonest;
}
