/*
 * A relay copies between two sockets of ours: one that the workload talks to, and one on the host.
 * Bytes pass through one buffer, and a relay's own memory is touched only when a write falls short.
 */
#include "host/switch/parts.h"

#include "confine/descriptors.h"
#include "confine/fail.h"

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

static const uint32_t stream_events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;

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
    extent += lowest_free == extent;
    open_count++;
    relays[lowest_free] = (struct relay){.is_open = true, .ends = {{.fd = -1}, {.fd = -1}}};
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
    return events_control(operation, relay->ends[end].fd, stream_events, tag);
}

/* The sender has already decided how to group its bytes. */
int relay_adopt(struct relay *relay, int end, int socket) {
    relay->ends[end] = (struct relay_end){.fd = socket};
    socket_set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    int error = watch(relay, end, EPOLL_CTL_ADD);
    return error ? error : socket;
}

int relay_make_end(struct relay *relay, int end, enum place place, int family) {
    int socket = place_socket(place, family, SOCK_STREAM, 0);
    return socket < 0 ? socket : relay_adopt(relay, end, socket);
}

void relay_close_end(struct relay *relay, int end) {
    if (relay->ends[end].fd >= 0) {
        close(relay->ends[end].fd);
    }
    relay->ends[end] = (struct relay_end){.fd = -1};
}

void relay_close(struct relay *relay, bool reset) {
    static const struct linger at_once = {.l_onoff = 1};
    for (int end = INNER; end <= OUTER; end++) {
        if (reset && relay->ends[end].fd >= 0) {
            setsockopt(relay->ends[end].fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        }
        relay_close_end(relay, end);
    }
    relay->is_open = false;
    open_count--;
    if ((size_t)(relay - relays) < lowest_free) {
        lowest_free = (size_t)(relay - relays);
    }
}

/* Returns how much of it the end has taken. */
static size_t deliver(struct relay_end *to, const char *bytes, size_t size) {
    long sent = backend_send(to->fd, (struct span){(char *)bytes, size});
    if (sent < 0 && sent != -EAGAIN) {
        to->has_sent_all = true;
        to->has_failed = sent != -EPIPE;
        return size;
    }
    sent = sent < 0 ? 0 : sent;
    to->writable = (size_t)sent == size;
    bytes_sent += (uint64_t)sent;
    return (size_t)sent;
}

/* An end that has closed looks like one that has only finished sending, until it is probed. */
static void probe_when_idle(int socket) {
    socket_set(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS);
    socket_set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static void transfer(struct relay_end *from, struct relay_end *to, char *leftovers) {
    static char chunk[CHUNK_SIZE];
    long size = backend_receive(from->fd, (struct span){chunk, sizeof chunk});
    if (size > 0) {
        from->readable = size == sizeof chunk || from->hung_up;
        size_t sent = deliver(to, chunk, (size_t)size);
        to->held_start = 0;
        to->held_size = (uint32_t)((size_t)size - sent);
        memcpy(leftovers, chunk + sent, to->held_size);
    } else if (size == -EAGAIN) {
        from->readable = false;
    } else if (size == 0 && !from->has_failed) {
        backend_finish_sending(to->fd);
        probe_when_idle(from->fd);
        to->has_sent_all = true;
    } else {
        from->has_failed = true;
        from->has_sent_all = true;
        to->has_sent_all = true;
    }
}

static void pump(struct relay *relay, int end) {
    struct relay_end *to = &relay->ends[end];
    struct relay_end *from = &relay->ends[!end];
    char *leftovers = held[relay_index(relay, end)];
    if (to->held_size > 0 && to->writable && !to->has_sent_all) {
        size_t sent = deliver(to, leftovers + to->held_start, to->held_size);
        to->held_start += (uint32_t)sent;
        to->held_size -= (uint32_t)sent;
    }
    for (int turn = 0; from->readable && to->writable && !to->has_sent_all; turn++) {
        if (turn == TRANSFERS_PER_TURN) {
            watch(relay, !end, EPOLL_CTL_MOD); /* This brings it up again. */
            return;
        }
        transfer(from, to, leftovers);
    }
}

static void serve(struct relay *relay) {
    relay->ends[INNER].has_sent_all |= workload_ended;
    pump(relay, INNER);
    pump(relay, OUTER);
    if (relay->ends[INNER].has_sent_all && relay->ends[OUTER].has_sent_all) {
        relay_close(relay, relay->ends[INNER].has_failed || relay->ends[OUTER].has_failed);
    }
}

void relay_start(struct relay *relay) {
    relay->prepare = NULL;
    for (int end = INNER; end <= OUTER; end++) {
        relay->ends[end].readable = true;
        relay->ends[end].writable = true;
        relay->ends[end].hung_up = false;
        watch(relay, end, EPOLL_CTL_MOD);
    }
    serve(relay);
}

/* An event may be left over from the slot's last socket, so it is only ever a hint. */
void relay_take_events(uint32_t index, uint32_t events) {
    struct relay *relay = &relays[index / 2 % MAX_RELAYS];
    struct relay_end *end = &relay->ends[index % 2];
    if (!relay->is_open) {
        return;
    }
    if (relay->prepare) {
        relay->prepare(relay);
        return;
    }
    end->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    end->readable |= (events & EPOLLIN) || end->hung_up;
    end->writable |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
    /* Once all of it has been read, no read would find the error. */
    if (events & EPOLLERR && relay->ends[!(index % 2)].has_sent_all &&
        socket_get(end->fd, SOL_SOCKET, SO_ERROR) > 0) {
        end->has_sent_all = true;
    }
    serve(relay);
}

void relays_end_workload(void) {
    workload_ended = true;
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        if (!relay->prepare) {
            serve(relay);
        }
    }
}

uint32_t relays_count(void) {
    return open_count;
}

uint64_t relays_bytes_sent(void) {
    return bytes_sent;
}
