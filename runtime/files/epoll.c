#include "files/epoll.h"

#include "files/ends.h"
#include "net/host_epoll.h"

#include <poll.h>

enum {
    MAX_NESTING = 4
};

static const uint32_t item_modes = EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE | EPOLLWAKEUP;

static struct epoll_item *item_at(uint32_t index) {
    return &tables()->items[index % MAX_EPOLL_ITEMS];
}

static struct bitset *ready_bits(const struct description *set) {
    return &shared->watchers[set->watcher].ready;
}

struct description *epoll_create_set(void) {
    uint32_t watcher = pool_take(&tables()->watcher_pool, FIRST_EPOLL_WATCHER, MAX_WATCHERS);
    struct description *set = watcher ? end_describe(end_allocate(0), KIND_EPOLL, O_RDWR) : NULL;
    if (set) {
        set->watcher = watcher;
        atomic_store(&shared->watcher_extent, tables()->watcher_pool.extent);
        atomic_store(&shared->watchers[watcher].endpoint, set->endpoint);
    } else if (watcher) {
        pool_return(&tables()->watcher_pool, watcher);
    }
    return set;
}

/* When the places run out, the last one tells every set, and each ignores what it does not watch.
 */
static void add_watcher(uint32_t endpoint, uint16_t watcher) {
    _Atomic uint16_t *watchers = endpoint_at(endpoint)->watchers;
    int place = INLINE_WATCHERS - 1;
    for (int i = INLINE_WATCHERS - 1; i >= 0; i--) {
        uint16_t present = atomic_load(&watchers[i]);
        if (present == watcher || present == WATCHER_ALL) {
            return;
        }
        place = present == WATCHER_NONE ? i : place;
    }
    atomic_store(&watchers[place], atomic_load(&watchers[place]) ? WATCHER_ALL : watcher);
}

static void remove_watcher_if_idle(uint32_t endpoint, uint32_t watcher) {
    for (uint32_t index = end_at(endpoint)->first_item; index; index = item_at(index)->next) {
        if (item_at(index)->watcher == watcher) {
            return;
        }
    }
    _Atomic uint16_t *watchers = endpoint_at(endpoint)->watchers;
    for (int i = 0; i < INLINE_WATCHERS; i++) {
        if (atomic_load(&watchers[i]) == watcher || !end_at(endpoint)->first_item) {
            atomic_store(&watchers[i], WATCHER_NONE);
        }
    }
}

void epoll_link_item(uint32_t index) {
    struct epoll_item *item = item_at(index);
    uint32_t endpoint = description_at(item->description)->endpoint;
    item->next = end_at(endpoint)->first_item;
    end_at(endpoint)->first_item = index;
    add_watcher(endpoint, (uint16_t)item->watcher);
}

static void remove_item(uint32_t index) {
    struct epoll_item *item = item_at(index);
    uint32_t endpoint = description_at(item->description)->endpoint;
    uint32_t watcher = item->watcher;
    uint32_t *link = &end_at(endpoint)->first_item;
    while (*link && *link != index) {
        link = &item_at(*link)->next;
    }
    item->watcher = 0;
    *link = item->next;
    remove_watcher_if_idle(endpoint, watcher);
    pool_return(&tables()->item_pool, index);
}

void epoll_forget_description(const struct description *description) {
    for (uint32_t index = end_at(description->endpoint)->first_item; index;) {
        uint32_t next = item_at(index)->next;
        if (item_at(index)->description == index_of(description)) {
            remove_item(index);
        }
        index = next;
    }
}

void epoll_destroy(const struct description *set) {
    if (!set->watcher) {
        return; /* Its creator died before it had one. */
    }
    for (uint32_t index = 1; index < tables()->item_pool.extent; index++) {
        if (item_at(index)->watcher == set->watcher) {
            remove_item(index);
        }
    }
    atomic_store(&shared->watchers[set->watcher].endpoint, 0);
    pool_return(&tables()->watcher_pool, set->watcher);
}

/* Whether `inner` leads back to `outer`, or nests too deeply. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static bool nests_badly(const struct description *outer, const struct description *inner,
                        int depth) {
    if (inner == outer || depth > MAX_NESTING) {
        return true;
    }
    for (uint32_t index = 1; index < tables()->item_pool.extent; index++) {
        const struct description *target = description_at(item_at(index)->description);
        if (item_at(index)->watcher == inner->watcher && target->kind == KIND_EPOLL &&
            nests_badly(outer, target, depth + 1)) {
            return true;
        }
    }
    return false;
}

static uint32_t find_item(const struct description *set, const struct description *target, int fd) {
    uint32_t index = end_at(target->endpoint)->first_item;
    while (index && (item_at(index)->watcher != set->watcher || item_at(index)->fd != fd ||
                     item_at(index)->description != index_of(target))) {
        index = item_at(index)->next;
    }
    return index;
}

// NOLINTNEXTLINE(misc-no-recursion): sets nest, up to MAX_NESTING
static uint32_t item_events(const struct epoll_item *item) {
    uint32_t wanted = item->events & ~item_modes;
    return wanted ? file_poll(description_at(item->description), wanted) & wanted : 0;
}

/* Its ready bit has to be set until the beginning of a harvest has seen it. */
static bool awaits_host(const struct epoll_item *item) {
    return !item->is_counted && host_epoll_is_needed_for(description_at(item->description));
}

static void arm(struct description *set, uint32_t index, struct epoll_event event) {
    struct epoll_item *item = item_at(index);
    item->data = event.data.u64;
    item->events = event.events | EPOLLERR | EPOLLHUP;
    if (item_events(item) || awaits_host(item)) {
        bitset_add(ready_bits(set), description_at(item->description)->endpoint);
        endpoint_raise(set->endpoint, &current_thread()->wakeups);
    }
}

static long add_item(struct description *set, const struct description *target, int fd,
                     struct epoll_event event) {
    if (target->kind == KIND_EPOLL && nests_badly(set, target, 1)) {
        return -ELOOP;
    }
    uint32_t index = pool_take(&tables()->item_pool, 1, MAX_EPOLL_ITEMS);
    if (!index) {
        return -ENOSPC;
    }
    *item_at(index) = (struct epoll_item){.description = index_of(target), .fd = fd};
    atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
    item_at(index)->watcher = set->watcher;
    epoll_link_item(index);
    arm(set, index, event);
    return 0;
}

long epoll_control(struct description *set, int operation, struct description *target, int fd,
                   struct epoll_event event) {
    uint32_t index = find_item(set, target, fd);
    switch (operation) {
    case EPOLL_CTL_ADD:
        return index ? -EEXIST : add_item(set, target, fd, event);
    case EPOLL_CTL_MOD:
        if (!index || item_at(index)->events & EPOLLEXCLUSIVE) {
            return index ? -EINVAL : -ENOENT;
        }
        arm(set, index, event);
        return 0;
    case EPOLL_CTL_DEL:
        if (index) {
            remove_item(index);
        }
        return index ? 0 : -ENOENT;
    default:
        return -EINVAL;
    }
}

struct harvest {
    struct description *set;
    guest_ptr events; /* 0 to only look */
    int limit;
    long count;
};

/* The bit is cleared before the items are checked, so a raise in between is not lost. */
// NOLINTNEXTLINE(misc-no-recursion): sets nest, up to MAX_NESTING
static void harvest_endpoint(struct harvest *harvest, uint32_t endpoint) {
    struct bitset *ready = ready_bits(harvest->set);
    bool stays_ready = false;
    bitset_remove(ready, endpoint);
    uint32_t first = end_at(endpoint)->descriptions ? end_at(endpoint)->first_item : 0;
    for (uint32_t index = first; index; index = item_at(index)->next) {
        struct epoll_item *item = item_at(index);
        bool is_own = item->watcher == harvest->set->watcher;
        uint32_t events = is_own ? item_events(item) : 0;
        if (is_own && awaits_host(item)) {
            endpoint_raise(harvest->set->endpoint, &current_thread()->wakeups);
            stays_ready = true;
            continue;
        }
        if (!events) {
            continue;
        }
        struct epoll_event event = {.events = events, .data.u64 = item->data};
        guest_ptr place = harvest->events + (size_t)harvest->count * sizeof event;
        if (!harvest->events || harvest->count == harvest->limit) {
            harvest->count = harvest->limit;
            stays_ready = true;
        } else if (copy_out(place, &event, sizeof event) < 0) {
            harvest->limit = (int)harvest->count;
            stays_ready = true;
        } else {
            harvest->count++;
            stays_ready |= !(item->events & (EPOLLET | EPOLLONESHOT));
            item->events &= item->events & EPOLLONESHOT ? item_modes : ~0U;
        }
    }
    if (stays_ready) {
        bitset_add(ready, endpoint);
    }
}

/* Starts where the last harvest stopped, so that a small limit starves no endpoint. */
// NOLINTNEXTLINE(misc-no-recursion): sets nest, up to MAX_NESTING
static void harvest_ready(struct harvest *harvest) {
    struct description *set = harvest->set;
    const uint32_t ranges[2][2] = {{set->cursor, BITSET_SIZE}, {0, set->cursor}};
    for (int i = 0; i < 2; i++) {
        for (int endpoint = bitset_next(ready_bits(set), ranges[i][0]);
             endpoint >= 0 && (uint32_t)endpoint < ranges[i][1];
             endpoint = bitset_next(ready_bits(set), (uint32_t)endpoint + 1)) {
            if (harvest->count == harvest->limit) {
                set->cursor = harvest->events ? (uint32_t)endpoint : set->cursor;
                return;
            }
            harvest_endpoint(harvest, (uint32_t)endpoint);
        }
    }
    set->cursor = harvest->events ? 0 : set->cursor;
}

// NOLINTNEXTLINE(misc-no-recursion): sets nest, up to MAX_NESTING
static void harvest_all(struct harvest *harvest) {
    host_epoll_begin_harvest(harvest->set, harvest->limit);
    harvest_ready(harvest);
    host_epoll_end_harvest();
}

long epoll_harvest(struct description *set, guest_ptr events, int limit) {
    struct harvest harvest = {.set = set, .events = events ? events : 1, .limit = limit};
    harvest_all(&harvest);
    return harvest.limit == 0 ? -EFAULT : harvest.count;
}

// NOLINTNEXTLINE(misc-no-recursion): sets nest, up to MAX_NESTING
static uint32_t epoll_poll(struct description *set, uint32_t wanted) {
    (void)wanted;
    struct harvest harvest = {.set = set, .limit = 1};
    tables_lock();
    harvest_all(&harvest);
    tables_unlock();
    return harvest.count ? POLLIN : 0;
}

const struct file_operations epoll_operations = {.poll = epoll_poll};
