#include "fs/own_watches.h"

#include "lib/confine/descriptors.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_WATCHES = 1 << 16,
    CHAIN_COUNT = 4096,
    HEADER_SIZE = sizeof(struct inotify_event),
    QUEUE_SIZE = MAX_INOTIFY_EVENTS * 2 * HEADER_SIZE,
    LARGEST_EVENT = HEADER_SIZE + NAME_MAX + 1,
};

struct watch {
    struct own_watcher *watcher; /* NULL if free */
    struct watched_file file;
    int number;
    uint32_t mask;
    struct watch *next; /* in its chain, or among the free ones */
};

static struct own_watcher {
    int inotify_fd;
    uint32_t endpoint;
    size_t start; /* This and the next delimit the events in its queue. */
    size_t end;
    size_t newest;
    /* The numbers whose echoes the host has yet to give, oldest first. */
    size_t first_echo;
    size_t echo_count;
} watchers[MAX_INOTIFY_INSTANCES];

/* These cost memory only where they are used. */
static _Alignas(struct inotify_event) char queues[MAX_INOTIFY_INSTANCES][QUEUE_SIZE];
static int echoes[MAX_INOTIFY_INSTANCES][MAX_WATCHES];
static struct watch watches[MAX_WATCHES];
static struct watch *chains[CHAIN_COUNT];
static struct watch *first_free;
static size_t extent;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Only spares the lock. It is set before the reply that tells the guest of its first watch. */
static atomic_bool has_watched;

static void release_lock(const int *held) {
    (void)held;
    pthread_mutex_unlock(&lock);
}

#define HOLD_WATCHES                                                                               \
    __attribute__((cleanup(release_lock), unused)) const int held = pthread_mutex_lock(&lock)

/* ---- Queues ---- */

static size_t encode(char record[LARGEST_EVENT], struct inotify_event header, const char *name) {
    size_t length = name ? strnlen(name, NAME_MAX) : 0;
    header.len = name ? (uint32_t)(length / HEADER_SIZE + 1) * HEADER_SIZE : 0;
    memset(mempcpy(record, &header, HEADER_SIZE), 0, header.len);
    memcpy(record + HEADER_SIZE, name ? name : "", length);
    return HEADER_SIZE + header.len;
}

/* As in Linux, a repeat of the newest event is dropped, and a full queue ends in an overflow. */
static void enqueue(struct own_watcher *watcher, struct inotify_event header, const char *name) {
    char *queue = queues[watcher - watchers];
    if (watcher->start >= QUEUE_SIZE / 2) {
        memmove(queue, queue + watcher->start, watcher->end - watcher->start);
        watcher->end -= watcher->start;
        watcher->newest -= watcher->start;
        watcher->start = 0;
    }
    char record[LARGEST_EVENT];
    size_t size = encode(record, header, name);
    if (watcher->end + LARGEST_EVENT + HEADER_SIZE > QUEUE_SIZE) {
        size = encode(record, (struct inotify_event){.wd = -1, .mask = IN_Q_OVERFLOW}, NULL);
    }
    if (watcher->end - watcher->newest != size ||
        memcmp(queue + watcher->newest, record, size) != 0) {
        watcher->newest = watcher->end;
        watcher->end += size;
        memcpy(queue + watcher->newest, record, size);
        endpoint_raise_now(watcher->endpoint);
    }
}

size_t own_watches_waiting(size_t watcher) {
    HOLD_WATCHES;
    return watchers[watcher].end - watchers[watcher].start;
}

size_t own_watches_take(size_t watcher, char *into, size_t size) {
    HOLD_WATCHES;
    struct own_watcher *own = &watchers[watcher];
    size_t taken = 0;
    while (own->start < own->end) {
        const struct inotify_event *event = (const void *)(queues[watcher] + own->start);
        size_t length = HEADER_SIZE + event->len;
        if (length > size - taken) {
            return taken;
        }
        memcpy(into + taken, event, length);
        taken += length;
        own->start += length;
    }
    own->start = own->end = own->newest = 0;
    return taken;
}

/* ---- Watches ---- */

static struct watch **chain_of(struct watched_file file) {
    return &chains[file.inode % CHAIN_COUNT];
}

static bool is_on(const struct watch *watch, struct watched_file file) {
    return watch->file.mount == file.mount && watch->file.inode == file.inode;
}

static void discard(struct watch *watch) {
    struct watch **link = chain_of(watch->file);
    while (*link != watch) {
        link = &(*link)->next;
    }
    *link = watch->next;
    *watch = (struct watch){.next = first_free};
    first_free = watch;
}

static void end_watch(struct watch *watch) {
    enqueue(watch->watcher, (struct inotify_event){.wd = watch->number, .mask = IN_IGNORED}, NULL);
    discard(watch);
}

static void tell_all(struct watched_file file, struct inotify_event event, const char *name) {
    if (!atomic_load_explicit(&has_watched, memory_order_relaxed)) {
        return;
    }
    uint32_t exclusion = event.mask & IN_EXCL_UNLINK; /* The event is of a file without a name. */
    event.mask &= ~exclusion;
    HOLD_WATCHES;
    for (struct watch *watch = *chain_of(file), *next; watch; watch = next) {
        next = watch->next;
        if (!is_on(watch, file) || watch->mask & exclusion) {
            continue;
        }
        bool is_wanted = watch->mask & event.mask & IN_ALL_EVENTS;
        if (is_wanted) {
            event.wd = watch->number;
            enqueue(watch->watcher, event, name);
        }
        if (event.mask == IN_DELETE_SELF || (is_wanted && watch->mask & IN_ONESHOT)) {
            end_watch(watch);
        }
    }
}

void own_watches_tell(struct watched_file file, uint32_t mask, uint32_t cookie, const char *name) {
    tell_all(file, (struct inotify_event){.mask = mask, .cookie = cookie}, name);
}

void own_watches_end(struct watched_file file) {
    tell_all(file, (struct inotify_event){.mask = IN_DELETE_SELF}, NULL);
}

/* The host gives no number twice, so a watch that ends at once leaves its number to us. */
static int take_number(struct own_watcher *watcher) {
    AUTO_CLOSE int fd =
        watcher->echo_count < MAX_WATCHES ? memfd_create("liteshield-watch", 0) : -1;
    int number = fd < 0 ? -ENOSPC : host_watch_descriptor(fd, watcher->inotify_fd, IN_MOVE_SELF);
    if (number >= 0) {
        inotify_rm_watch(watcher->inotify_fd, number);
        size_t place = (watcher->first_echo + watcher->echo_count++) % MAX_WATCHES;
        echoes[watcher - watchers][place] = number;
    }
    return number;
}

bool own_watches_is_echo(size_t watcher, const struct inotify_event *event) {
    HOLD_WATCHES;
    struct own_watcher *own = &watchers[watcher];
    /* An echo that is passed over here was lost when the host's queue was full. */
    for (size_t i = 0; event->mask == IN_IGNORED && i < own->echo_count; i++) {
        if (echoes[watcher][(own->first_echo + i) % MAX_WATCHES] == event->wd) {
            own->echo_count -= i + 1;
            own->first_echo = own->echo_count ? (own->first_echo + i + 1) % MAX_WATCHES : 0;
            return true;
        }
    }
    return false;
}

static int add_new(struct own_watcher *watcher, struct watched_file file, uint32_t mask) {
    int number = first_free || extent < MAX_WATCHES ? take_number(watcher) : -ENOSPC;
    if (number >= 0) {
        struct watch *watch = first_free ? first_free : &watches[extent++];
        first_free = watch->next;
        *watch = (struct watch){watcher, file, number, mask, *chain_of(file)};
        *chain_of(file) = watch;
        atomic_store_explicit(&has_watched, true, memory_order_relaxed);
    }
    return number;
}

int own_watches_add(size_t watcher, struct watched_file file, bool is_directory, uint32_t mask) {
    if (mask == 0 || (mask & IN_MASK_ADD && mask & IN_MASK_CREATE)) {
        return -EINVAL;
    }
    if (mask & IN_ONLYDIR && !is_directory) {
        return -ENOTDIR;
    }
    HOLD_WATCHES;
    for (struct watch *watch = *chain_of(file); watch; watch = watch->next) {
        if (watch->watcher != &watchers[watcher] || !is_on(watch, file)) {
            continue;
        }
        if (mask & IN_MASK_CREATE) {
            return -EEXIST;
        }
        watch->mask = mask | (mask & IN_MASK_ADD ? watch->mask : 0);
        return watch->number;
    }
    return add_new(&watchers[watcher], file, mask);
}

bool own_watches_remove(size_t watcher, int number) {
    HOLD_WATCHES;
    for (struct watch *watch = watches; watch < watches + extent; watch++) {
        if (watch->watcher == &watchers[watcher] && watch->number == number) {
            end_watch(watch);
            return true;
        }
    }
    return false;
}

void own_watches_open(size_t watcher, int inotify_fd, uint32_t endpoint) {
    HOLD_WATCHES;
    watchers[watcher] = (struct own_watcher){.inotify_fd = inotify_fd, .endpoint = endpoint};
}

void own_watches_close(size_t watcher) {
    HOLD_WATCHES;
    for (struct watch *watch = watches; watch < watches + extent; watch++) {
        if (watch->watcher == &watchers[watcher]) {
            discard(watch);
        }
    }
}
