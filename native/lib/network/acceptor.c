#include "lib/network/acceptor.h"

#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/relay.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <errno.h>

enum {
    START_UP_GRACE_MILLIS = 10000,
    RETRY_MILLIS = 100,    /* when descriptors or memory have run out */
    WITHDRAWN_MILLIS = 20, /* between looks at whether the supervisor has changed its mind */
    YIELD_MILLIS = 2,
};

static struct acceptor {
    bool is_open;
    bool has_clients;
    bool faces_clients; /* It serves neither health checks nor those whom the NAT service has taken.
                         */
    int listener;
    int64_t yield_ends; /* 0 unless it is leaving clients to another replica */
    int64_t grace_ends; /* 0 until the first client comes */
} acceptors[SHARED_PEER_ACCEPTOR + 1];

void acceptor_open(uint32_t index, int bound_socket) {
    int listener = bound_socket;
    if (index < PEER_ACCEPTOR) {
        listener = backend_listen(index, bound_socket);
    } else if (listener >= 0) {
        events_must_watch(listener, EPOLLIN | EPOLLET, (struct event_tag){NET_EVENT_CLIENT, index});
    }
    bool is_behind_nat = listener != bound_socket && !plan->tap.name;
    acceptors[index] = (struct acceptor){.is_open = listener >= 0,
                                         .faces_clients = index != PEER_ACCEPTOR && !is_behind_nat,
                                         .listener = listener};
}

void acceptor_close(uint32_t index) {
    if (acceptors[index].is_open) {
        backend_close(acceptors[index].listener);
        acceptors[index] = (struct acceptor){0};
    }
}

void acceptors_close(void) {
    for (uint32_t index = 0; index <= SHARED_PEER_ACCEPTOR; index++) {
        acceptor_close(index);
    }
}

/* The event may be older than the acceptor's closing. */
void acceptor_note_clients(uint32_t index) {
    acceptors[index].has_clients = acceptors[index].is_open;
}

/*
 * Every replica wakes for every client, and the same one would nearly always be first. So each
 * millisecond is one replica's turn, and the others take only what that one leaves for a while.
 */
static int millis_to_yield(struct acceptor *acceptor) {
    uint32_t turn_count = atomic_load(&outcome->clients.turn_count);
    int64_t now = now_millis();
    if (turn_count > 1 && now % turn_count != atomic_load(&outcome->clients.turn)) {
        if (!acceptor->yield_ends) {
            acceptor->yield_ends = now + YIELD_MILLIS;
        }
        if (now < acceptor->yield_ends) {
            return (int)(acceptor->yield_ends - now);
        }
    }
    acceptor->yield_ends = 0;
    return 0;
}

static int take_waiting(uint32_t index, bool workload_has_listened, client_taker *take) {
    struct acceptor *acceptor = &acceptors[index];
    if (!workload_has_listened) {
        int64_t now = now_millis();
        if (!acceptor->grace_ends) {
            acceptor->grace_ends = now + START_UP_GRACE_MILLIS;
        }
        if (now < acceptor->grace_ends) {
            return (int)(acceptor->grace_ends - now);
        }
        report_send(&(struct report_details){.kind = REPORT_NO_LISTENER, .detail = index});
    }
    for (int turn = 0; acceptor->has_clients && turn < ACCEPTS_PER_TURN; turn++) {
        int error = take(index, acceptor->listener);
        if (error == -EAGAIN || error == -EINVAL) { /* The second means that it does not listen. */
            acceptor->has_clients = false;
        } else if (error && error != -ECONNABORTED) {
            return error == -EBUSY ? -1 : RETRY_MILLIS;
        } else if (!error && acceptor->faces_clients) {
            atomic_fetch_add(&outcome->clients.accepted, 1);
        }
    }
    return acceptor->has_clients ? 0 : -1;
}

int acceptor_serve(uint32_t index, bool workload_has_listened, client_taker *take) {
    struct acceptor *acceptor = &acceptors[index];
    if (!acceptor->has_clients) {
        return -1;
    }
    if (!acceptor->faces_clients) {
        return take_waiting(index, workload_has_listened, take);
    }
    atomic_fetch_add(&outcome->clients.accepting, 1);
    bool is_withdrawn = atomic_load(&outcome->clients.is_withdrawn);
    int pause = is_withdrawn ? WITHDRAWN_MILLIS : millis_to_yield(acceptor);
    if (pause == 0) {
        relays_count_new_as_clients(true);
        pause = take_waiting(index, workload_has_listened, take);
        relays_count_new_as_clients(false);
    }
    atomic_fetch_sub(&outcome->clients.accepting, 1);
    return pause;
}
