#include "lib/network/relay.h"

#include "lib/service/outcome.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/param.h>

enum {
    TRANSFERS_PER_TURN = 4 /* so that one busy connection cannot starve the others */
};

/* Why copying in one direction has stopped. */
enum flow {
    FLOW_EMPTY,
    FLOW_BLOCKED,
    FLOW_YIELDED,
};

static const struct inner_end *inner;
static struct relay *relays[MAX_RELAYS];
static uint32_t extent;
static uint32_t first_index;
static uint32_t index_limit;
static uint32_t lowest_free;
static uint32_t open_count;
static uint64_t bytes_sent;
static bool opens_clients;

void relays_setup(const struct inner_end *inner_end, uint32_t first, uint32_t limit) {
    inner = inner_end;
    first_index = lowest_free = first;
    index_limit = limit;
}

int relay_free_index(void) {
    while (lowest_free < index_limit && relays[lowest_free]) {
        lowest_free++;
    }
    return lowest_free < index_limit ? (int)lowest_free : -EMFILE;
}

void relays_count_new_as_clients(bool are_clients) {
    opens_clients = are_clients;
}

void relay_open(struct relay *relay, uint32_t index) {
    *relay =
        (struct relay){.is_open = true, .is_client = opens_clients, .index = index, .outer.id = -1};
    relays[index] = relay;
    extent = MAX(extent, index + 1);
    open_count++;
    if (relay->is_client) {
        atomic_fetch_add(&outcome->clients.open, 1);
    }
}

int relay_adopt(struct relay *relay, int id) {
    relay->outer.id = id;
    return id < 0 ? id : 0;
}

void relay_close(struct relay *relay, bool in_order) {
    relay_socket_close(&relay->outer, in_order);
    relay->is_open = false;
    relays[relay->index] = NULL;
    open_count--;
    if (relay->is_client) {
        atomic_fetch_sub(&outcome->clients.open, 1);
    }
    if (relay->index >= first_index) {
        lowest_free = MIN(lowest_free, relay->index);
    }
}

static enum flow send_to_peer(struct relay *relay) {
    for (int turn = 0; relay->outer.writable && !relay->outer.error; turn++) {
        if (turn == TRANSFERS_PER_TURN) {
            inner->serve_later(relay->index);
            return FLOW_YIELDED;
        }
        struct span data = inner->pending(relay->index);
        if (data.size == 0) {
            return FLOW_EMPTY;
        }
        size_t size = relay_socket_send(&relay->outer, data);
        bytes_sent += size;
        inner->consume(relay->index, size);
    }
    return FLOW_BLOCKED;
}

static enum flow receive_from_peer(struct relay *relay) {
    for (int turn = 0; relay->outer.readable && !relay->has_received_all; turn++) {
        struct span space = inner->space(relay->index);
        if (space.size == 0) {
            return FLOW_BLOCKED;
        }
        if (turn == TRANSFERS_PER_TURN) {
            inner->serve_later(relay->index);
            return FLOW_YIELDED;
        }
        long size = relay_socket_receive(&relay->outer, space);
        if (size > 0) {
            inner->publish(relay->index, (size_t)size);
        } else if (size != -EAGAIN) {
            relay->has_received_all = true;
            inner->finish(relay->index, (int)size);
        }
    }
    return FLOW_EMPTY;
}

/* Linux answers that with a reset, without which a peer that only writes would wait for ever. */
static bool peer_sends_after_close(struct relay *relay) {
    char byte;
    return relay->outer.readable &&
           relay_socket_receive(&relay->outer, (struct span){&byte, 1}) > 0;
}

/* The workload reads no more, so all that is left is to deliver what it wrote. */
static enum relay_outcome wind_down(struct relay *relay, enum flow outward) {
    bool is_aborted = relay->inner_state == INNER_ABORTED;
    if (outward == FLOW_BLOCKED && !relay->flushes_before_reset) {
        is_aborted = is_aborted || peer_sends_after_close(relay);
    } else if (outward != FLOW_EMPTY) {
        is_aborted = false; /* not before the rest has been sent */
    }
    if (is_aborted || relay->outer.error) {
        return RELAY_ABORTED;
    }
    if (outward == FLOW_EMPTY && (relay->has_sent_all || relay_socket_end(&relay->outer, true))) {
        return RELAY_ENDED;
    }
    return RELAY_GOES_ON;
}

enum relay_outcome relay_transfer(struct relay *relay) {
    enum flow outward = relay->has_sent_all ? FLOW_EMPTY : send_to_peer(relay);
    if (relay->inner_state == INNER_CLOSED || relay->inner_state == INNER_ABORTED) {
        return wind_down(relay, outward);
    }
    if (relay->inner_state == INNER_HALF_CLOSED && outward == FLOW_EMPTY && !relay->has_sent_all) {
        relay->has_sent_all = relay_socket_end(&relay->outer, false);
    }
    if (receive_from_peer(relay) == FLOW_YIELDED) {
        return RELAY_GOES_ON;
    }
    /*
     * What a failed peer had sent has now been passed on, as far as the inner end took it. If that
     * included its orderly end, closing in order lets the workload read it all.
     */
    if (relay->outer.error) {
        bool is_whole = relay->has_received_all && relay->outer.error == -EPIPE;
        return is_whole ? RELAY_ENDED : RELAY_ABORTED;
    }
    return relay->has_sent_all && relay->has_received_all ? RELAY_ENDED : RELAY_GOES_ON;
}

void relay_handle_events(struct relay *relay, uint32_t events) {
    relay_socket_note_events(&relay->outer, events);
    inner->serve(relay->index);
    if (relay->is_open && events & EPOLLERR && relay->has_received_all) {
        relay_socket_fail(&relay->outer, -EPIPE); /* No read is left that would find it. */
        inner->serve(relay->index);
    }
}

struct relay *relay_next(const struct relay *previous) {
    for (uint32_t index = previous ? previous->index + 1 : 0; index < extent; index++) {
        if (relays[index]) {
            return relays[index];
        }
    }
    return NULL;
}

void relays_retry(void) {
    for (struct relay *relay = NULL; open_count > 0 && (relay = relay_next(relay));) {
        relay->outer.writable = true;
        inner->serve(relay->index);
    }
}

uint32_t relays_count(void) {
    return open_count;
}

uint64_t relays_bytes_sent(void) {
    return bytes_sent;
}
