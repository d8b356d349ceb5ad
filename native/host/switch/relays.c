/*
 * A relay copies between two sockets of ours: one that the workload talks to, and one on the host.
 * Bytes pass through one buffer, and a relay's own memory is touched only when a write falls short.
 */
#include "host/switch/parts.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/network/backend.h"
#include "lib/network/sites/site_check.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_RELAYS = 16384,
    CHUNK_SIZE = 128 * 1024,
    PROBE_SECONDS = 70,
    TRANSFERS_PER_TURN = 4, /* so that one busy connection cannot starve the others, or a call */
};

_Static_assert((int)MAX_RELAYS <= MAX_SITE_CHECKS, "each relay has a slot");

static const uint32_t stream_events = EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLET;

static struct relay relays[MAX_RELAYS];
static char (*held)[CHUNK_SIZE]; /* by the index of the end that is to get it */
static size_t extent;
static size_t lowest_free;
static uint32_t open_count;
static uint64_t bytes_sent;
static bool workload_ended;

void *reserve_sparse(size_t size) {
    AUTO_CLOSE int fd = (int)must(memfd_create("liteshield", 0), "reserve addresses");
    must(ftruncate(fd, (off_t)size), "reserve addresses");
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    must(memory == MAP_FAILED ? -1 : 0, "reserve addresses");
    return memory;
}

void relays_reserve(void) {
    held = reserve_sparse(2UL * MAX_RELAYS * CHUNK_SIZE);
}

struct relay *relay_open(void) {
    while (lowest_free < extent && relays[lowest_free].is_open) {
        lowest_free++;
    }
    if (lowest_free == MAX_RELAYS) {
        return NULL;
    }
    if (lowest_free == extent) {
        extent++;
    }
    open_count++;
    relays[lowest_free] =
        (struct relay){.is_open = true, .ends = {{.socket.id = -1}, {.socket.id = -1}}};
    return &relays[lowest_free];
}

struct relay *relay_next(const struct relay *previous) {
    size_t index = previous ? (size_t)(previous - relays) + 1 : 0;
    while (index < extent && !relays[index].is_open) {
        index++;
    }
    return index < extent ? &relays[index] : NULL;
}

uint32_t relay_index(const struct relay *relay, int end) {
    return (uint32_t)(2 * (relay - relays) + end);
}

static int watch(const struct relay *relay, int end, int operation) {
    struct event_tag tag = {NET_EVENT_CONNECTION, relay_index(relay, end)};
    return events_control(operation, relay->ends[end].socket.id, stream_events, tag);
}

/* The sender has already decided how to group its bytes. */
int relay_adopt(struct relay *relay, int end, int socket) {
    relay->ends[end] = (struct relay_end){.socket.id = socket};
    proxy_reset_on_close(socket, true);
    socket_set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    int error = watch(relay, end, EPOLL_CTL_ADD);
    return error ? error : socket;
}

int relay_make_end(struct relay *relay, int end, enum place place, int family) {
    int socket = place_socket(place, family, SOCK_STREAM, 0);
    return socket < 0 ? socket : relay_adopt(relay, end, socket);
}

void relay_close_end(struct relay *relay, int end) {
    peer_socket_close(&relay->ends[end].socket, false);
}

void relay_abort(struct relay *relay) {
    relay_close_end(relay, INNER);
    relay_close_end(relay, OUTER);
    relay->is_open = false;
    open_count--;
    if ((size_t)(relay - relays) < lowest_free) {
        lowest_free = (size_t)(relay - relays);
    }
}

static void close_in_order(struct relay *relay) {
    peer_socket_close(&relay->ends[INNER].socket, true);
    peer_socket_close(&relay->ends[OUTER].socket, true);
    relay_abort(relay); /* It has nothing left to reset. */
}

/* Returns how much of it the end has taken. */
static uint32_t deliver(struct relay_end *to, char *bytes, size_t size) {
    size_t sent = peer_socket_send(&to->socket, (struct span){bytes, size});
    bytes_sent += sent;
    return (uint32_t)sent;
}

/* An end that has closed looks like one that has only finished sending, until it is probed. */
static void probe_when_idle(int socket) {
    socket_set(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS);
    socket_set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static void transfer(struct relay_end *from, struct relay_end *to, char *leftovers) {
    static char chunk[CHUNK_SIZE];
    long size = peer_socket_receive(&from->socket, (struct span){chunk, sizeof chunk});
    if (size > 0) {
        uint32_t sent = deliver(to, chunk, (size_t)size);
        to->held_start = 0;
        to->held_size = (uint32_t)size - sent;
        memcpy(leftovers, chunk + sent, to->held_size);
    } else if (size == 0) {
        to->has_sent_all = peer_socket_end(&to->socket, false);
        probe_when_idle(from->socket.id);
    } else if (size != -EAGAIN) {
        to->has_sent_all = true; /* The error is from's, and ends the relay. */
    }
}

static bool takes_bytes(const struct relay_end *end) {
    return end->socket.writable && !end->socket.error && !end->has_sent_all;
}

static void pump(struct relay *relay, int end) {
    struct relay_end *to = &relay->ends[end];
    struct relay_end *from = &relay->ends[!end];
    char *leftovers = held[relay_index(relay, end)];
    if (to->held_size > 0 && takes_bytes(to)) {
        uint32_t sent = deliver(to, leftovers + to->held_start, to->held_size);
        to->held_start += sent;
        to->held_size -= sent;
    }
    for (int turn = 0; from->socket.readable && takes_bytes(to); turn++) {
        if (turn == TRANSFERS_PER_TURN) {
            watch(relay, !end, EPOLL_CTL_MOD); /* This brings it up again. */
            return;
        }
        transfer(from, to, leftovers);
    }
}

/*
 * What a failed end had sent is still passed on, as far as the other end takes it without waiting.
 * If that included its orderly end, closing in order lets the other end read it all, and the kernel
 * resets it if it writes again.
 */
static void end_after_failure(struct relay *relay, int failed_end) {
    const struct relay_end *other = &relay->ends[!failed_end];
    if (takes_bytes(other) && relay->ends[failed_end].socket.readable) {
        watch(relay, failed_end, EPOLL_CTL_MOD);
    } else if (other->has_sent_all && relay->ends[failed_end].socket.error == -EPIPE) {
        close_in_order(relay);
    } else {
        relay_abort(relay);
    }
}

static void serve(struct relay *relay) {
    const struct relay_end *inner = &relay->ends[INNER];
    const struct relay_end *outer = &relay->ends[OUTER];
    pump(relay, INNER);
    pump(relay, OUTER);
    if (outer->socket.error) {
        end_after_failure(relay, OUTER);
    } else if (inner->socket.error) {
        end_after_failure(relay, INNER);
    } else if (outer->has_sent_all && (inner->has_sent_all || workload_ended)) {
        close_in_order(relay);
    }
}

void relay_start(struct relay *relay) {
    relay->prepare = NULL;
    for (int end = INNER; end <= OUTER; end++) {
        peer_socket_note_events(&relay->ends[end].socket, EPOLLIN | EPOLLOUT);
        watch(relay, end, EPOLL_CTL_MOD);
    }
    serve(relay);
}

/* An event may be left over from the slot's last socket, so it is only ever a hint. */
void relay_take_events(uint32_t index, uint32_t events) {
    struct relay *relay = &relays[index / 2 % MAX_RELAYS];
    struct peer_socket *socket = &relay->ends[index % 2].socket;
    if (!relay->is_open) {
        return;
    }
    if (relay->prepare) {
        relay->prepare(relay);
        return;
    }
    peer_socket_note_events(socket, events);
    /* No read would find the error once all has been read, or while the other end is full. */
    if (events & EPOLLERR && socket->kind == PEER_TCP) {
        int error = socket_get(socket->id, SOL_SOCKET, SO_ERROR);
        if (error > 0) {
            peer_socket_fail(socket, -error);
        }
    }
    serve(relay);
}

void relays_retry(void) {
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        if (!relay->prepare) {
            relay->ends[OUTER].socket.writable = true;
            serve(relay);
        }
    }
}

void relays_end_workload(void) {
    workload_ended = true;
    relays_retry();
}

uint32_t relays_count(void) {
    return open_count;
}

uint64_t relays_bytes_sent(void) {
    return bytes_sent;
}
