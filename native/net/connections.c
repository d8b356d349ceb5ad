/* Moves the bytes of established connections, and decides how each ends. */
#include "net/connections.h"

#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/egress.h"
#include "lib/network/resolver_streams.h"
#include "lib/network/sites/site_check.h"
#include "lib/service/service.h"
#include "net/accepting.h"
#include "net/connection_table.h"
#include "net/dialling.h"
#include "net/packet_channel.h"
#include "net/switch.h"
#include "operations.h"

#include <errno.h>
#include <sys/epoll.h>

_Static_assert((int)FIRST_INCOMING <= MAX_SITE_CHECKS, "each outgoing connection has a slot");
_Static_assert((int)MAX_CONNECTIONS <= MAX_RELAYS, "each connection is a relay");

struct connection connections[MAX_CONNECTIONS];
static bool guest_ended;

void connection_tell_guest(const struct connection *connection, uint32_t side, uint32_t channel) {
    uint32_t endpoint = own_endpoint(connection);
    channel_mark(endpoint, connection->generation, side_bits(endpoint, side) | channel);
    endpoint_raise(guest_endpoint(connection), &net_wakeups);
}

/* The guest's writes fail from now on. Its reads go on until all that has arrived is in the ring.
 */
static void tell_guest_of_error(struct connection *connection) {
    int error = connection->relay.outer.error;
    if (error && !connection->has_told_error) {
        connection->has_told_error = true;
        connection_tell_guest(connection, 0, error == -EPIPE ? CHANNEL_BROKEN : CHANNEL_RESET);
    }
}

/* ---- A channel as a relay's inner end ---- */

static struct span channel_space(uint32_t index) {
    const struct connection *connection = &connections[index];
    struct span space = ring_writable(guest_endpoint(connection), RING_SIZE, 0);
    if (space.size == 0) {
        channel_want_space(own_endpoint(connection));
        space = ring_writable(guest_endpoint(connection), RING_SIZE, 0);
    }
    return space;
}

static void channel_publish(uint32_t index, size_t size) {
    ring_publish(guest_endpoint(&connections[index]), (uint32_t)size, &net_wakeups);
}

static void channel_finish(uint32_t index, int error) {
    if (error) {
        connection_tell_guest(&connections[index], SIDE_SHUT_WRITE | SIDE_CLOSED, CHANNEL_RESET);
    } else {
        connection_tell_guest(&connections[index], SIDE_SHUT_WRITE, 0);
    }
}

static struct span channel_pending(uint32_t index) {
    return ring_readable(own_endpoint(&connections[index]), 0);
}

static void channel_consume(uint32_t index, size_t size) {
    ring_consume(own_endpoint(&connections[index]), (uint32_t)size, &net_wakeups);
}

static void serve_later(uint32_t index) {
    bitset_add(&shared->watchers[WATCHER_NET].ready, own_endpoint(&connections[index]));
}

/* ---- A connection's life ---- */

static bool is_handed_in(const struct connection *connection) {
    return connection->relay.is_open && connection->is_switched &&
           connection->stage == STAGE_ESTABLISHED;
}

void connection_hand_in(const struct connection *connection) {
    switch_hand_in(connection->relay.outer.id, guest_endpoint(connection), connection->generation);
}

/* As in Linux, unread bytes make it a reset, and so does never having been accepted. */
static bool ends_with_reset(const struct connection *connection) {
    if (connection->is_abandoned) {
        return guest_ended; /* Until then, a reset would wait for the copy that is in the queue. */
    }
    char unread;
    uint32_t guest_state = atomic_load(channel_state(guest_endpoint(connection)));
    return connection->relay.has_received_all ||
           guest_state & (CHANNEL_RESET | CHANNEL_ABORTS_ON_CLOSE) ||
           backend_receive(connection->relay.outer.id, (struct span){&unread, 1}) > 0;
}

static void end_handed_in(const struct connection *connection) {
    if (connection->sends_edges) {
        switch_ignore_edges(connection->relay.outer.id);
    }
    if (connection->protocol == PROTOCOL_UDP) {
        switch_silence_datagrams(connection->relay.outer.id, &connection->peer);
    } else if (ends_with_reset(connection)) {
        switch_reset(connection->relay.outer.id, index_of(connection) < FIRST_INCOMING);
    } else {
        switch_finish(connection->relay.outer.id);
    }
}

void connection_release(struct connection *connection, bool in_order) {
    if (is_handed_in(connection)) {
        end_handed_in(connection);
    }
    relay_close(&connection->relay, in_order);
    if (index_of(connection) < FIRST_INCOMING) {
        connection_tell_guest(connection, 0, CHANNEL_RELEASED);
    }
}

/* A process that was killed, or that had threads, has not closed its sockets itself. */
static bool guest_has_aborted(const struct connection *connection, uint32_t guest_state) {
    uint32_t endpoint = guest_endpoint(connection);
    if (guest_state & side_bits(endpoint, SIDE_CLOSED)) {
        return guest_state & CHANNEL_RESET;
    }
    return guest_state & (CHANNEL_RESET | CHANNEL_ABORTS_ON_CLOSE) || ring_used(endpoint) > 0;
}

static enum inner_state inner_state_of(const struct connection *connection, uint32_t guest_state,
                                       bool closed) {
    if (closed) {
        bool is_aborted = connection->is_abandoned || guest_has_aborted(connection, guest_state);
        return is_aborted ? INNER_ABORTED : INNER_CLOSED;
    }
    bool may_half_close = plan->operations >> OPERATION_NET_HALF_CLOSE & 1;
    bool has_half_closed = guest_state & side_bits(guest_endpoint(connection), SIDE_SHUT_WRITE);
    return may_half_close && has_half_closed ? INNER_HALF_CLOSED : INNER_OPEN;
}

/*
 * The state was read before the ring, so a ring that the guest has done with stays empty. Whatever
 * the peer does, the channel is the connection's until the guest has closed it.
 */
static void serve_stream(struct connection *connection, uint32_t guest_state, bool closed) {
    connection->relay.inner_state = inner_state_of(connection, guest_state, closed);
    enum relay_outcome outcome = relay_transfer(&connection->relay);
    if (!closed) {
        tell_guest_of_error(connection);
    } else if (outcome != RELAY_GOES_ON) {
        connection_release(connection, outcome == RELAY_ENDED);
    }
}

static void serve_handed_in(struct connection *connection, uint32_t guest_state, bool closed) {
    if (closed || guest_state & CHANNEL_RESET) {
        connection_release(connection, false);
    } else if (guest_state & CHANNEL_WANTS_EDGES && !connection->sends_edges) {
        connection->sends_edges = true;
        switch_watch_edges(connection->relay.outer.id, index_of(connection));
    }
}

static void advance(struct connection *connection, uint32_t guest_state, bool closed) {
    if (index_of(connection) >= FIRST_INCOMING) {
        accepting_continue(connection, guest_state, closed);
    } else if (closed) {
        connection_release(connection, false);
    } else {
        dialling_continue(connection);
    }
}

void connection_serve(uint32_t index) {
    struct connection *connection = &connections[index];
    uint32_t endpoint = guest_endpoint(connection);
    uint32_t guest_state = atomic_load(channel_state(endpoint));
    bool closed = guest_ended || guest_state & side_bits(endpoint, SIDE_CLOSED);
    if (!connection->relay.is_open && !guest_ended && endpoint < FIRST_NET_ENDPOINT &&
        is_with_net(guest_state)) {
        dialling_start(connection, guest_state);
    }
    if (connection->relay.is_open && connection->stage != STAGE_ESTABLISHED) {
        advance(connection, guest_state, closed);
    }
    if (is_handed_in(connection)) {
        serve_handed_in(connection, guest_state, closed);
    } else if (connection->relay.is_open && connection->stage == STAGE_ESTABLISHED) {
        serve_stream(connection, guest_state, closed);
    }
}

void connections_setup(void) {
    static const struct inner_end channels = {
        .space = channel_space,
        .publish = channel_publish,
        .finish = channel_finish,
        .pending = channel_pending,
        .consume = channel_consume,
        .serve = connection_serve,
        .serve_later = serve_later,
    };
    /* The last two rings are the packet channel's. */
    relays_setup(&channels, FIRST_INCOMING, FIRST_INCOMING + rings_for_each_side() / 2 - 1);
}

void connection_handle_events(uint32_t index, uint32_t events) {
    struct connection *connection = &connections[index % MAX_CONNECTIONS];
    if (is_handed_in(connection)) {
        if (events & EPOLLIN) {
            atomic_fetch_add(&shared->switching.arrivals[index_of(connection)], 1);
        }
        endpoint_raise(guest_endpoint(connection), &net_wakeups);
        connection_serve(index_of(connection));
    } else if (connection->relay.is_open) {
        relay_handle_events(&connection->relay, events);
    }
}

void connections_serve_guest(void) {
    BITSET_DRAIN(endpoint, &shared->watchers[WATCHER_NET].ready) {
        if (endpoint < PACKETS_GUEST_ENDPOINT) {
            connection_serve((uint32_t)endpoint / 2);
        }
    }
}

void connections_hand_in_wanted(void) {
    _Atomic uint32_t *wanted = &shared->switching.wanted;
    uint32_t guest_choice = switch_is_on() ? atomic_load(wanted) : 0;
    if (!guest_choice) {
        return;
    }
    const struct connection *connection = connection_of(guest_choice);
    if (is_handed_in(connection)) {
        connection_hand_in(connection);
    }
    atomic_compare_exchange_strong(wanted, &guest_choice, 0);
    ipc_wake_futex(wanted);
}

static bool is_still_allowed(const struct connection *connection) {
    const struct site_check *site_check = connection->relay.outer.site_check;
    return egress_permits(&connection->asked, connection->protocol) &&
           (!site_check || site_check_still_holds(site_check));
}

void connections_revise(void) {
    flows_revise();
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        struct connection *connection = &connections[relay->index];
        if (!connection->asked.port || is_still_allowed(connection)) {
            continue;
        }
        if (connection->stage == STAGE_ESTABLISHED) {
            relay->has_received_all = true;
            channel_finish(relay->index, -ECONNRESET);
            connection_release(connection, false);
        } else {
            dialling_end(connection, -ENETUNREACH);
        }
    }
}

void connections_end_guest(void) {
    guest_ended = true;
    resolver_streams_reset();
}
