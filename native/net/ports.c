/* Queues the clients of published ports for the guest, and resets those that it does not take. */
#include "net/ports.h"

#include "lib/network/acceptor.h"
#include "lib/network/datagrams.h"
#include "lib/service/events.h"
#include "lib/service/service.h"
#include "net/accepting.h"
#include "net/packet_channel.h"

#include <errno.h>

static struct port {
    bool has_listened;
    uint32_t queued;
    struct arrival arrivals[ARRIVAL_QUEUE_SIZE]; /* a copy that the guest cannot change */
} ports[MAX_PUBLISHED];

void port_open(uint32_t index, int bound_socket) {
    if (plan->ports[index].protocol == PROTOCOL_UDP) {
        datagram_port_open(index, bound_socket);
    } else {
        acceptor_open(index, bound_socket);
    }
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

void port_close(uint32_t index) {
    atomic_store(&shared->published[index].listener, 0);
    abandon_queued(&ports[index], &shared->published[index]);
    ports[index].has_listened = false;
    if (plan->ports[index].protocol == PROTOCOL_UDP) {
        datagram_port_close(index);
    } else {
        acceptor_close(index);
    }
}

static int queue_client(uint32_t index, int listener) {
    struct port *port = &ports[index];
    struct published_port *guest = &shared->published[index];
    if (port->queued - atomic_load(&guest->taken) >= ARRIVAL_QUEUE_SIZE) {
        return -EBUSY; /* The guest wakes net when it takes from a full queue. */
    }
    struct arrival arrival = {0};
    int error = connection_accept(listener, atomic_load(&guest->listener) != 0, &arrival);
    if (error) {
        return error;
    }
    port->arrivals[port->queued % ARRIVAL_QUEUE_SIZE] = arrival;
    guest->arrivals[port->queued % ARRIVAL_QUEUE_SIZE] = arrival;
    atomic_store(&guest->queued, ++port->queued);
    if (atomic_load(&guest->is_shared)) {
        housekeeper_alert();
    } else {
        endpoint_raise(atomic_load(&guest->listener), &net_wakeups);
    }
    return 0;
}

int ports_serve(void) {
    int soonest = -1;
    for (uint32_t index = 0; index < plan->port_count; index++) {
        struct port *port = &ports[index];
        port->has_listened |= atomic_load(&shared->published[index].listener) != 0;
        soonest = events_sooner(soonest, acceptor_serve(index, port->has_listened, queue_client));
        abandon_queued(port, &shared->published[index]);
    }
    return soonest;
}
