/*
 * Connections of `mode: switch`. Such a socket keeps its channel, names and flags, but its bytes go
 * through a non-blocking host socket that net has connected or accepted.
 *
 * Net holds that socket until the channel closes. A process's own descriptor for it is only a
 * cache: fork inherits it, exec drops it, and a missing one is asked for again.
 *
 * Options reach the host's socket only after the handshake. SO_LINGER with no time resets the
 * connection, and with a time it does not make close wait. A client that still waits to be accepted
 * when its listener closes sees an empty stream, and not a reset. /proc/net always shows such a
 * connection as established, with empty queues.
 */
#pragma once

#include "files/ends.h"

/* Once the host's socket has been cut off, the channel alone tells what has become of it. */
static inline bool end_is_switched(uint32_t endpoint) {
    return (end_state(endpoint) & (CHANNEL_SWITCHED | CHANNEL_RESET)) == CHANNEL_SWITCHED;
}

static inline bool is_switched(const struct description *description) {
    return description->kind == KIND_SOCKET && end_is_switched(description->endpoint);
}

/* ---- Host descriptors ---- */

struct host_socket {
    int fd;       /* or -errno */
    bool is_loan; /* for one use, because this process could not tell when to close it */
};

/* The description must be held, or else the tables locked. */
struct host_socket switched_open(const struct description *description);
void switched_end_loan(const struct host_socket *socket);

#define AUTO_END_LOAN __attribute__((cleanup(switched_end_loan)))

/* The descriptor if the process has it already, or 0. */
int switched_cached(uint32_t endpoint);

/* Takes the descriptor of a new connection while it is next in the queue. */
void switched_take(const struct description *description);

/* Whether the process has a descriptor for it, and may no longer name it. */
bool switched_may_be_unused(const struct description *description);

/* These two need the lock. A socket in the queue stays open, like any other copy. */
void switched_close(const struct description *description);
void switched_empty_queue(void);

/* ---- Calls on a switched socket ---- */

long switched_read(const struct description *description, struct transfer *transfer);
long switched_write(const struct description *description, struct transfer *transfer);
uint32_t switched_poll(const struct description *description);
long switched_shutdown(const struct description *description, unsigned how);

/* For a datagram to the socket's own peer. Switches it if it can be. Returns 0 or the refusal. */
long switched_begin_datagrams(const struct description *description);

/* With the lock held, before the socket's peer changes. */
void switched_end_datagrams(uint32_t endpoint);

long switched_send_datagram(const struct description *description, struct transfer *transfer);
long switched_receive_datagram(const struct description *description, struct transfer *transfer);

/* FIONREAD or TIOCOUTQ. */
long switched_count(const struct description *description, unsigned command, guest_ptr count);

/* These give -ENOPROTOOPT for an option that is not the host's to keep. */
long switched_set_option(const struct description *description, int level, int name,
                         guest_ptr value, int size);
long switched_get_option(const struct description *description, int level, int name,
                         guest_ptr value, guest_ptr size_address);
bool switched_passes_option(int level, int name);

/* Has net raise the socket's endpoint at each change from now on, which SIGIO needs. */
void switched_ask_for_edges(const struct description *description);
uint32_t switched_arrivals(const struct description *description);
