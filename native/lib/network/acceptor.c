#include "lib/network/acceptor.h"

#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/service/report.h"

#include <errno.h>

enum {
    START_UP_GRACE_MILLIS = 10000,
    RETRY_MILLIS = 100, /* when descriptors or memory have run out */
};

static struct acceptor {
    bool is_open;
    bool has_clients;
    int listener;
    int64_t grace_ends; /* 0 until the first client comes */
} acceptors[PEER_ACCEPTOR + 1];

void acceptor_open(uint32_t index, int bound_socket) {
    int listener = bound_socket;
    if (index != PEER_ACCEPTOR) {
        listener = backend_listen(index, bound_socket);
    } else if (listener >= 0) {
        events_must_watch(listener, EPOLLIN | EPOLLET, (struct event_tag){NET_EVENT_CLIENT, index});
    }
    acceptors[index] = (struct acceptor){.is_open = listener >= 0, .listener = listener};
}

void acceptor_close(uint32_t index) {
    if (acceptors[index].is_open) {
        backend_close(acceptors[index].listener);
        acceptors[index] = (struct acceptor){0};
    }
}

void acceptors_close(void) {
    for (uint32_t index = 0; index <= PEER_ACCEPTOR; index++) {
        acceptor_close(index);
    }
}

/* The event may be older than the acceptor's closing. */
void acceptor_note_clients(uint32_t index) {
    acceptors[index].has_clients = acceptors[index].is_open;
}

int acceptor_serve(uint32_t index, bool workload_has_listened, client_taker *take) {
    struct acceptor *acceptor = &acceptors[index];
    if (acceptor->has_clients && !workload_has_listened) {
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
        }
    }
    return acceptor->has_clients ? 0 : -1;
}
