/* The table of sockets, and the queue of those that have events. */
#include "optional/stack/stack.h"

#include "lib/confine/fail.h"

enum {
    MAX_SOCKETS = 65536
};

static struct slot {
    struct stack_socket socket;
    uint32_t events;
    bool is_queued; /* It stays so when the socket goes, with no events. */
    struct slot *next_queued;
    struct slot *next_free;
} * slots;

static size_t extent;
static struct slot *first_free;
static struct slot *first_queued;
static struct slot *last_queued;

void sockets_setup(void) {
    slots = must_allocate(MAX_SOCKETS, sizeof *slots);
}

struct stack_socket *socket_create(enum socket_kind kind) {
    struct slot *slot = first_free;
    if (slot) {
        first_free = slot->next_free;
    } else if (extent < MAX_SOCKETS) {
        slot = &slots[extent++];
    } else {
        return NULL;
    }
    slot->socket.kind = kind;
    return &slot->socket;
}

void socket_destroy(struct stack_socket *socket) {
    struct slot *slot = (struct slot *)socket;
    memset(socket, 0, sizeof *socket);
    slot->events = 0;
    slot->next_free = first_free;
    first_free = slot;
}

int socket_id(const struct stack_socket *socket) {
    return FIRST_STACK_ID + (int)((const struct slot *)socket - slots);
}

struct stack_socket *socket_at(int id) {
    return &slots[(size_t)(id - FIRST_STACK_ID) % MAX_SOCKETS].socket;
}

void socket_watch(struct stack_socket *socket, struct event_tag tag) {
    socket->tag = tag;
    socket->is_watched = true;
    socket_raise(socket, 0); /* for what came before */
}

void socket_raise(struct stack_socket *socket, uint32_t events) {
    struct slot *slot = (struct slot *)socket;
    slot->events |= events;
    if (!socket->is_watched || !slot->events || slot->is_queued) {
        return;
    }
    slot->is_queued = true;
    slot->next_queued = NULL;
    *(first_queued ? &last_queued->next_queued : &first_queued) = slot;
    last_queued = slot;
}

bool sockets_have_events(void) {
    return first_queued != NULL;
}

int sockets_take_events(struct epoll_event *events, int capacity) {
    int count = 0;
    while (first_queued && count < capacity) {
        struct slot *slot = first_queued;
        first_queued = slot->next_queued;
        slot->is_queued = false;
        if (slot->events && slot->socket.is_watched) {
            struct event_tag tag = slot->socket.tag;
            events[count++] = (struct epoll_event){
                .events = slot->events, .data.u64 = (uint64_t)tag.source << 32 | tag.index};
            slot->events = 0;
        }
    }
    return count;
}
