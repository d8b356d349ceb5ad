#include "net/host_epoll.h"

#include "net/host_poll.h"
#include "net/switched.h"

#include <sys/epoll.h>

enum {
    BATCH = 256,
    MAX_BATCHES = MAX_ENDPOINTS / BATCH,
    SPARE_LOOKS = 64, /* Of the sockets that were ready, many no longer are. */
};

/* By watcher. The memory lock is held while a descriptor comes or goes, for the sake of fork. */
static struct host_set {
    _Atomic int fd;
    uint32_t generation;        /* of the set's description */
    _Atomic uint32_t additions; /* the set's count, when this last watched all its items */
} host_sets[MAX_WATCHERS] RARELY_USED;

static struct sighting {
    uint64_t harvest;
    uint32_t events;
} sightings[MAX_ENDPOINTS / 2] RARELY_USED;

static uint64_t harvest = 1;

static struct host_set *host_set_of(const struct description *set) {
    return &host_sets[set->watcher % MAX_WATCHERS];
}

static struct bitset *ready_bits(const struct description *set) {
    return &shared->watchers[set->watcher].ready;
}

bool host_epoll_is_needed_for(const struct description *target) {
    return is_switched(target) || (target->kind == KIND_EPOLL && target->host_additions);
}

bool host_epoll_is_open(const struct description *description) {
    return description->kind == KIND_EPOLL && host_set_of(description)->fd &&
           host_set_of(description)->generation == description->generation &&
           !current_process()->borrows_memory;
}

int host_epoll_descriptor(const struct description *set) {
    return host_epoll_is_open(set) && host_set_of(set)->additions == set->host_additions
               ? host_set_of(set)->fd
               : 0;
}

static void forget(struct host_set *host_set) {
    int fd = atomic_exchange(&host_set->fd, 0);
    if (fd) {
        host(SYS_close, fd);
    }
}

void host_epoll_close(const struct description *set) {
    lock_acquire(&memory_lock);
    forget(host_set_of(set));
    lock_release(&memory_lock);
}

void host_epoll_after_fork(void) {
    for (uint32_t watcher = 0; watcher < atomic_load(&shared->watcher_extent); watcher++) {
        if (host_sets[watcher].fd) {
            forget(&host_sets[watcher]);
        }
    }
}

static bool open_host_set(const struct description *set) {
    if (!host_epoll_is_open(set) && !current_process()->borrows_memory) {
        lock_acquire(&memory_lock);
        forget(host_set_of(set));
        long fd = host(SYS_epoll_create1, EPOLL_CLOEXEC);
        host_set_of(set)->generation = set->generation;
        host_set_of(set)->additions = 0;
        host_set_of(set)->fd = fd > 0 ? (int)fd : 0;
        lock_release(&memory_lock);
    }
    return host_epoll_is_open(set);
}

static void update(struct description *set);

/* A registration may outlive its socket by a moment, so the generation goes with it. */
static uint64_t tag_of(uint32_t endpoint) {
    return (uint64_t)end_at(endpoint)->generation << 32 | endpoint;
}

// NOLINTNEXTLINE(misc-no-recursion): sets nest, to a depth that epoll_ctl bounds
static bool watch(const struct description *set, struct description *target) {
    AUTO_END_LOAN struct host_socket source = {0};
    if (target->kind == KIND_EPOLL) {
        update(target);
        source.fd = host_epoll_descriptor(target);
    } else {
        source = switched_open(target);
    }
    if (source.fd <= 0 || !open_host_set(set)) {
        return false;
    }
    struct epoll_event event = {.events = HOST_EVENTS | EPOLLET,
                                .data.u64 = tag_of(target->endpoint)};
    long result = host(SYS_epoll_ctl, host_set_of(set)->fd, EPOLL_CTL_ADD, source.fd, &event);
    return result == 0 || result == -EEXIST;
}

/* The first process to come across a new item counts it, and by the count the others find out. */
// NOLINTNEXTLINE(misc-no-recursion): see watch
static void add_new_items(struct description *set, uint32_t endpoint) {
    uint32_t first = end_at(endpoint)->descriptions ? end_at(endpoint)->first_item : 0;
    for (uint32_t index = first; index; index = tables()->items[index].next) {
        struct epoll_item *item = &tables()->items[index];
        struct description *target = description_at(item->description);
        if (item->watcher != set->watcher || item->is_counted) {
            continue;
        }
        if (target->kind == KIND_EPOLL) {
            update(target);
        }
        if (host_epoll_is_needed_for(target)) {
            bool was_complete = !set->host_additions || host_epoll_descriptor(set);
            set->host_additions = set->host_additions + 1 ? set->host_additions + 1 : 1;
            item->is_counted = true;
            if (was_complete && watch(set, target)) {
                host_set_of(set)->additions = set->host_additions;
            }
        }
    }
}

/* What the host cannot watch is looked at in every harvest. */
// NOLINTNEXTLINE(misc-no-recursion): see watch
static void add_all_items(const struct description *set) {
    bool is_complete = open_host_set(set);
    for (uint32_t index = 1; index < tables()->item_pool.extent; index++) {
        const struct epoll_item *item = &tables()->items[index];
        struct description *target = description_at(item->description);
        if (item->watcher == set->watcher && host_epoll_is_needed_for(target) &&
            !watch(set, target)) {
            bitset_add(ready_bits(set), target->endpoint);
            is_complete = false;
        }
    }
    if (is_complete) {
        host_set_of(set)->additions = set->host_additions;
    }
}

/* A new item has its ready bit set, by epoll_ctl or by net when it has connected the socket. */
// NOLINTNEXTLINE(misc-no-recursion): see watch
static void update(struct description *set) {
    for (int endpoint = bitset_next(ready_bits(set), 0); endpoint >= 0;
         endpoint = bitset_next(ready_bits(set), (uint32_t)endpoint + 1)) {
        add_new_items(set, (uint32_t)endpoint);
    }
    if (set->host_additions && !host_epoll_descriptor(set)) {
        add_all_items(set);
    }
}

static bool has_item_for(const struct description *set, uint32_t endpoint) {
    uint32_t index = end_at(endpoint)->first_item;
    while (index && tables()->items[index].watcher != set->watcher) {
        index = tables()->items[index].next;
    }
    return index != 0;
}

static void note_sighting(uint32_t endpoint, uint32_t events) {
    sightings[endpoint / 2] = (struct sighting){harvest, events};
}

/* Programs often remove an item and add it again, so a socket is watched until it makes a noise. */
static void take_edge(const struct description *set, const struct epoll_event *edge) {
    uint32_t endpoint = (uint32_t)edge->data.u64 % MAX_ENDPOINTS;
    if (edge->data.u64 != tag_of(endpoint) || !end_at(endpoint)->in_use) {
        return;
    }
    if (has_item_for(set, endpoint)) {
        note_sighting(endpoint, edge->events);
        bitset_add(ready_bits(set), endpoint);
    } else if (switched_cached(endpoint)) {
        host(SYS_epoll_ctl, host_set_of(set)->fd, EPOLL_CTL_DEL, switched_cached(endpoint));
    }
}

__attribute__((noinline)) static void take_edges(const struct description *set) {
    struct epoll_event edges[BATCH];
    long count = BATCH;
    for (int batches = 0; count == BATCH && batches < MAX_BATCHES; batches++) {
        count = host(SYS_epoll_wait, host_set_of(set)->fd, edges, BATCH, 0);
        for (long i = 0; i < count; i++) {
            take_edge(set, &edges[i]);
        }
        /* Other threads that wait for the set would have woken for these. */
        if (count > 0) {
            endpoint_raise(set->endpoint, &current_thread()->wakeups);
        }
    }
}

struct survey {
    uint32_t count;
    struct pollfd entries[BATCH];
    uint16_t endpoints[BATCH];
};

static void finish_survey(struct survey *survey) {
    if (survey->count > 0 && host_poll_now(survey->entries, survey->count) == 0) {
        for (uint32_t i = 0; i < survey->count; i++) {
            note_sighting(survey->endpoints[i], (uint16_t)survey->entries[i].revents);
        }
    }
    survey->count = 0;
}

/* Looks with one call at the sockets that are ready without an edge, in the harvest's order. */
__attribute__((noinline)) static void survey_ready(const struct description *set, long budget) {
    struct survey survey;
    survey.count = 0;
    const uint32_t ranges[2][2] = {{set->cursor, BITSET_SIZE}, {0, set->cursor}};
    for (int i = 0; i < 2; i++) {
        for (int endpoint = bitset_next(ready_bits(set), ranges[i][0]);
             endpoint >= 0 && (uint32_t)endpoint < ranges[i][1] && budget-- > 0;
             endpoint = bitset_next(ready_bits(set), (uint32_t)endpoint + 1)) {
            int fd = switched_cached((uint32_t)endpoint);
            if (fd && sightings[endpoint / 2].harvest != harvest) {
                survey.endpoints[survey.count] = (uint16_t)endpoint;
                survey.entries[survey.count++] = (struct pollfd){fd, HOST_EVENTS, 0};
            }
            if (survey.count == BATCH) {
                finish_survey(&survey);
            }
        }
    }
    finish_survey(&survey);
}

void host_epoll_begin_harvest(struct description *set, int limit) {
    if (!shared->boot.switches) {
        return;
    }
    update(set);
    if (host_epoll_is_open(set)) {
        take_edges(set);
        survey_ready(set, (long)limit + SPARE_LOOKS);
    }
}

void host_epoll_end_harvest(void) {
    harvest++;
}

uint32_t host_epoll_events(const struct description *description) {
    const struct sighting *sighting = &sightings[description->endpoint / 2];
    bool is_fresh = current_thread()->lock_depth > 0 && sighting->harvest == harvest;
    return is_fresh ? sighting->events : switched_poll(description);
}
