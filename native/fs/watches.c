/*
 * inotify. Each of the guest's instances is one of the host's, so it also reports what is done
 * outside. No request waits for an event: a thread raises the guest's endpoint when one comes.
 * The events of volumes come from own_watches.c, and are read first.
 */
#include "fs/watches.h"

#include "fs/handles.h"
#include "fs/hidden.h"
#include "fs/loans.h"
#include "fs/own_watches.h"
#include "fs/permissions.h"
#include "fs/resolve.h"
#include "fs/staging.h"
#include "fs/threads.h"
#include "fs/tree.h"
#include "handlers.h"
#include "ipc/channel.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/service/events.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MAX_MOUNT_PARENTS = 1024,
    MAX_HIDING_WATCHES = 32768,
    EVENT_BATCH = 16,
    SCREENED_SIZE = 64 * 1024,
    MAX_SCREENING_TURNS = 128, /* enough for the longest queue that the host usually keeps */
};

static struct instance {
    int64_t handle; /* the guest's number for it; 0 if free */
    int fd;
    /* It has watched a volume, or names that may be hidden, so events count only once looked at. */
    bool is_screened;
    size_t start; /* This and the next delimit those that have passed. */
    size_t end;
} instances[MAX_INOTIFY_INSTANCES];
static _Alignas(struct inotify_event) char screened_events[MAX_INOTIFY_INSTANCES][SCREENED_SIZE];
static size_t instance_count;

/* Watches on directories that hold mount points. What those cover is none of the guest's business.
 */
static struct mount_parent {
    const struct instance *instance; /* NULL if free */
    int watch;
    const struct node *node;
} mount_parents[MAX_MOUNT_PARENTS];

/* Watches on directories in which `hide` patterns can match. */
static struct hiding_watch {
    const struct instance *instance;
    int watch;
} hiding_watches[MAX_HIDING_WATCHES];
static struct progress hiding_progress[MAX_HIDING_WATCHES]; /* apart, so that a search is quick */
static size_t hiding_count;

static struct instance *find_slot(int64_t guest_handle) {
    for (struct instance *instance = instances; instance < instances + MAX_INOTIFY_INSTANCES;
         instance++) {
        if (instance->handle == guest_handle) {
            return instance;
        }
    }
    return NULL;
}

static size_t index_of(const struct instance *instance) {
    return (size_t)(instance - instances);
}

static struct instance *find_instance(int64_t guest_handle) {
    return guest_handle && instance_count ? find_slot(guest_handle) : NULL;
}

/* With a watch of -1, for all of the instance's. */
static void forget_hiding(const struct instance *instance, int watch) {
    for (size_t i = hiding_count; i-- > 0;) {
        if (hiding_watches[i].instance == instance &&
            (watch < 0 || hiding_watches[i].watch == watch)) {
            hiding_count--;
            hiding_watches[i] = hiding_watches[hiding_count];
            hiding_progress[i] = hiding_progress[hiding_count];
        }
    }
}

static void forget_mount_parents(const struct instance *instance, int watch) {
    for (size_t i = 0; i < MAX_MOUNT_PARENTS; i++) {
        if (mount_parents[i].instance == instance &&
            (watch < 0 || mount_parents[i].watch == watch)) {
            mount_parents[i].instance = NULL;
        }
    }
}

static int note_mount_parent(struct instance *instance, int watch, const struct node *node) {
    instance->is_screened = true;
    forget_mount_parents(instance, watch);
    for (size_t i = 0; i < MAX_MOUNT_PARENTS; i++) {
        if (!mount_parents[i].instance) {
            mount_parents[i] = (struct mount_parent){instance, watch, node};
            return watch;
        }
    }
    inotify_rm_watch(instance->fd, watch);
    return -ENOSPC;
}

/* The caller has seen to the room. */
static void note_hiding(struct instance *instance, int watch, const struct place *directory) {
    instance->is_screened = true;
    forget_hiding(instance, watch);
    hiding_watches[hiding_count] = (struct hiding_watch){instance, watch};
    hiding_progress[hiding_count++] = directory->progress;
}

static bool is_hidden(const struct instance *instance, const struct inotify_event *event) {
    for (size_t i = 0; i < hiding_count && event->len > 0; i++) {
        if (hiding_watches[i].instance == instance && hiding_watches[i].watch == event->wd) {
            return hidden_has_name(&hiding_progress[i], event->name,
                                   event->mask & IN_ISDIR ? S_IFDIR : S_IFREG);
        }
    }
    return false;
}

static bool is_covered(const struct instance *instance, const struct inotify_event *event) {
    for (size_t i = 0; i < MAX_MOUNT_PARENTS && event->len > 0; i++) {
        if (mount_parents[i].instance == instance && mount_parents[i].watch == event->wd) {
            const struct node *child =
                node_child(mount_parents[i].node, event->name, strlen(event->name));
            return child && child->mount;
        }
    }
    return false;
}

void watches_close(int64_t guest_handle) {
    struct instance *instance = find_instance(guest_handle);
    if (instance) {
        forget_hiding(instance, -1);
        forget_mount_parents(instance, -1);
        own_watches_close(index_of(instance));
        close(instance->fd);
        instance->handle = 0;
        instance_count--;
    }
}

long handle_fs_create_watcher(struct call *call, struct fs_create_watcher_arguments guest) {
    (void)call;
    struct instance *instance = handle_vacate(guest.handle) ? find_slot(0) : NULL;
    if (!instance) {
        return -EMFILE;
    }
    int fd = inotify_init1(IN_NONBLOCK);
    struct event_tag tag = {.index = (uint32_t)guest.endpoint};
    int error = fd < 0 ? -errno : events_control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET, tag);
    if (error) {
        close_if_open(&fd);
        return error;
    }
    *instance = (struct instance){.handle = guest.handle, .fd = fd};
    own_watches_open(index_of(instance), fd, tag.index);
    instance_count++;
    return 0;
}

static void screen_events(struct instance *instance);

static int add_own_watch(struct instance *instance, struct watched_file file, bool is_directory,
                         uint32_t mask) {
    int result = own_watches_add(index_of(instance), file, is_directory, mask);
    instance->is_screened = true;
    screen_events(instance); /* or the echoes of many watches would fill the host's queue */
    return result;
}

long handle_fs_add_private_watch(struct call *call, struct fs_add_private_watch_arguments guest) {
    (void)call;
    struct instance *instance = find_instance(guest.handle);
    struct watched_file file = {.inode = (uint64_t)guest.file};
    if (!instance || !plan_has_writable_mount(plan)) {
        return instance ? -EOPNOTSUPP : -EBADF;
    }
    return add_own_watch(instance, file, guest.is_directory, (uint32_t)guest.mask);
}

/* The name is at the buffer's end, since the guest may be amid another request. */
long handle_fs_tell_event(struct call *call, struct fs_tell_event_arguments guest) {
    char name[NAME_MAX + 1];
    long length = call_copy_text(call, REQUEST_BUFFER_SIZE - sizeof name, name, sizeof name);
    own_watches_tell((struct watched_file){.inode = (uint64_t)guest.file}, (uint32_t)guest.mask,
                     (uint32_t)guest.cookie, length > 0 ? name : NULL);
    return 0;
}

static int add_host_watch(struct instance *instance, const struct place *place, uint32_t mask) {
    bool hides = place->mount->progress != NULL;
    bool holds_mounts = place->node && place->node->children;
    if (hides && hiding_count == MAX_HIDING_WATCHES) {
        return -ENOSPC;
    }
    loans_note_watch(place->path);
    int watch = place->mount->backend->watch(place, instance->fd, mask);
    if (watch >= 0 && hides) {
        note_hiding(instance, watch, place);
    }
    return watch >= 0 && holds_mounts ? note_mount_parent(instance, watch, place->node) : watch;
}

long handle_fs_add_watch(struct call *call, struct fs_add_watch_arguments guest) {
    struct place place;
    int error = resolve_existing(call, guest.base, guest.flags, &place);
    error = error ? error : permit_access(&place, R_OK);
    struct instance *instance = find_instance(guest.handle); /* Nothing gives up the lock now. */
    if (error || !instance) {
        return instance ? error : -EBADF;
    }
    if (place.mount->backend->tells_own_events) {
        error = place.mount->backend->access(&place, R_OK);
        return error
                   ? error
                   : add_own_watch(instance, (struct watched_file){place.mount, place.status.inode},
                                   S_ISDIR(place.status.mode), (uint32_t)guest.mask);
    }
    if (!place.mount->backend->watch || staging_is_host_procfs(&place)) {
        return -EOPNOTSUPP;
    }
    return add_host_watch(instance, &place, (uint32_t)guest.mask & ~IN_DONT_FOLLOW);
}

long handle_fs_remove_watch(struct call *call, struct fs_remove_watch_arguments guest) {
    (void)call;
    const struct instance *instance = find_instance(guest.handle);
    if (!instance) {
        return -EBADF;
    }
    if (own_watches_remove(index_of(instance), (int)guest.watch)) {
        return 0;
    }
    return inotify_rm_watch(instance->fd, (int)guest.watch) < 0 ? -errno : 0;
}

static size_t size_of(const struct inotify_event *event) {
    return sizeof *event + event->len;
}

/* Reads until an event is one that the guest may see, or the host has none left. */
static void screen_events(struct instance *instance) {
    char *bytes = screened_events[instance - instances];
    for (int turn = 0; turn < MAX_SCREENING_TURNS && instance->start == instance->end; turn++) {
        long size = read(instance->fd, bytes, SCREENED_SIZE);
        instance->start = instance->end = 0;
        if (size <= 0) {
            return;
        }
        for (size_t offset = 0, length; offset < (size_t)size; offset += length) {
            const struct inotify_event *event = (const void *)(bytes + offset);
            length = size_of(event);
            if (event->mask & IN_IGNORED) {
                forget_hiding(instance, event->wd);
                forget_mount_parents(instance, event->wd);
            }
            if (!own_watches_is_echo(index_of(instance), event) && !is_covered(instance, event) &&
                !is_hidden(instance, event)) {
                memmove(bytes + instance->end, event, length);
                instance->end += length;
            }
        }
    }
}

static long take_screened(struct instance *instance, char *into, size_t size) {
    const char *first = screened_events[instance - instances] + instance->start;
    size_t waiting = instance->end - instance->start;
    size_t taken = 0;
    while (taken < waiting && size_of((const void *)(first + taken)) <= size - taken) {
        taken += size_of((const void *)(first + taken));
    }
    if (taken == 0) {
        return waiting ? -EINVAL : -EAGAIN;
    }
    memcpy(into, first, taken);
    instance->start += taken;
    return (long)taken;
}

/* With a size of 0, says how many bytes wait. */
long handle_fs_read_events(struct call *call, struct fs_read_events_arguments guest) {
    struct instance *instance = find_instance(guest.handle);
    if (!instance || guest.size < 0 || guest.size > REQUEST_BUFFER_SIZE) {
        return -EBADF;
    }
    if (instance->is_screened) {
        screen_events(instance);
        size_t own = own_watches_waiting(index_of(instance));
        if (guest.size == 0) {
            return (long)(own + instance->end - instance->start);
        }
        if (own == 0) {
            return take_screened(instance, call->guest_buffer, (size_t)guest.size);
        }
        own = own_watches_take(index_of(instance), call->guest_buffer, (size_t)guest.size);
        return own ? (long)own : -EINVAL;
    }
    if (guest.size == 0) {
        int waiting = 0;
        return ioctl(instance->fd, FIONREAD, &waiting) < 0 ? -errno : waiting;
    }
    long size = read(instance->fd, call->guest_buffer, (size_t)guest.size);
    return size < 0 ? -errno : size;
}

static _Noreturn void raise_on_events(void) {
    for (;;) {
        struct epoll_event events[EVENT_BATCH];
        int count = epoll_wait(event_set, events, EVENT_BATCH, -1);
        for (int i = 0; i < count; i++) {
            endpoint_raise_now(event_tag_of(&events[i]).index);
        }
    }
}

void watches_start(void) {
    if (plan->operations >> OPERATION_FS_CREATE_WATCHER & 1) {
        events_create();
        threads_start(raise_on_events);
    }
}
