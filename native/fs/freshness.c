#include "fs/freshness.h"

#include "fs/file_systems.h"
#include "fs/resolve.h"
#include "handlers.h"
#include "lib/confine/descriptors.h"
#include "lib/service/hash.h"
#include "lib/service/service.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    MAX_WATCHES = 4096,   /* Linux lets a user have at least 8,192. */
    SPARE_INSTANCES = 64, /* of the 128 that a user may have; fs takes none of the last ones */
    EVENTS_SIZE = 16 * 1024,
    LARGEST_EVENT = sizeof(struct inotify_event) + NAME_MAX + 1,
    MAX_READS = 256, /* enough for the longest queue that the host usually keeps */

    /* Contents are not watched on a strict mount, where that would double the cost of a write. */
    NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF,
    CONTENT_EVENTS = IN_MODIFY | IN_CLOSE_WRITE,
};

/* What else has a version beside a directory's names. No name has a slash. */
static const char *const all_names = "/";
static const char *const own_attributes = "//";

static bool can_watch;
static uint64_t secret; /* so that a slot does not say which hidden name has changed */
static int instance = -1;
static int highest_watch;
static int watch_count;

/* Spares adding a watch again. An entry ends with its ticket, before the inode can be reused. */
static struct known_watch {
    struct file_identity file;
    uint32_t events;
    int watch;
    struct ticket ticket;
} known_watches[MAX_WATCHES];

/* The guest can write the shared versions, so these are the ones that count. */
static uint32_t versions[NAME_VERSION_COUNT];

void freshness_prepare(void) {
    can_watch = plan->operations >> OPERATION_FS_WATCH_NAMES & 1;
    secret = hash_bytes(HASH_START, (const char *)getauxval(AT_RANDOM), 16);
}

bool freshness_can_watch(void) {
    return can_watch;
}

static uint32_t slot_of(int watch, const char *name) {
    const char number[] = {(char)watch, (char)(watch >> 8), (char)(watch >> 16),
                           (char)(watch >> 24)};
    uint64_t hash = hash_bytes(hash_bytes(secret, name, strlen(name)), number, sizeof number);
    return 1 + (uint32_t)((hash ^ hash >> 32) % (NAME_VERSION_COUNT - 1));
}

static struct ticket ticket_for(int watch, const char *name) {
    uint32_t slot = slot_of(watch, name);
    return (struct ticket){slot, versions[slot]};
}

static void outdate(uint32_t slot) {
    atomic_store_explicit(&shared->tree.versions[slot], ++versions[slot], memory_order_relaxed);
}

static void take_event(const struct inotify_event *event) {
    if (event->mask & IN_Q_OVERFLOW) {
        for (uint32_t slot = 0; slot < NAME_VERSION_COUNT; slot++) {
            outdate(slot);
        }
        return;
    }
    watch_count -= event->mask & IN_IGNORED ? 1 : 0;
    outdate(slot_of(event->wd, event->len ? event->name : all_names));
    outdate(slot_of(event->wd, own_attributes));
}

void freshness_catch_up(void) {
    _Alignas(struct inotify_event) static char events[EVENTS_SIZE];
    if (instance < 0) {
        return;
    }
    /* A guest finds the queue empty, then reads this, and then the versions. */
    atomic_store(&shared->tree.is_catching_up, 1);
    long size = EVENTS_SIZE;
    for (int i = 0; i < MAX_READS && size > EVENTS_SIZE - LARGEST_EVENT; i++) {
        size = read(instance, events, sizeof events);
        for (long offset = 0; offset < size;) {
            const struct inotify_event *event = (const void *)(events + offset);
            take_event(event);
            offset += (long)(sizeof *event + event->len);
        }
    }
    atomic_store(&shared->tree.is_catching_up, 0);
}

/* The file's watch, or -1. */
static int watch_file(int fd, struct file_identity file, const struct mount *mount) {
    uint32_t events = NAME_EVENTS | (mount->cacheable ? CONTENT_EVENTS : 0);
    struct known_watch *known = &known_watches[(file.inode ^ file.device * 31) % MAX_WATCHES];
    if (known->watch && same_file(known->file, file) && known->events == events &&
        versions[known->ticket.slot] == known->ticket.version) {
        return known->watch;
    }
    if (!file_system_is_local(fd, file, mount) || watch_count >= MAX_WATCHES) {
        return -1;
    }
    int watch = host_watch_descriptor(fd, instance, events | IN_MASK_ADD);
    if (watch > highest_watch) {
        highest_watch = watch;
        watch_count++;
    }
    if (watch > 0) {
        *known = (struct known_watch){file, events, watch, ticket_for(watch, all_names)};
    }
    return watch;
}

static bool may_be_watched(const struct place *place) {
    return instance >= 0 && place->mount->backend == &host_backend && !place->mount->nameless;
}

void freshness_release(struct watched_parent *parent) {
    close_if_open(&parent->directory.fd);
}

void freshness_watch_parent(struct place *place, struct watched_parent *parent) {
    size_t known = place->start ? place->start_length : place->mount_length;
    if (!may_be_watched(place) || place->length <= known) {
        return;
    }
    const char *name = strrchr(place->path, '/') + 1;
    struct handle *directory = &parent->directory;
    struct file_status status;
    directory->fd = host_open_parent(place, O_PATH);
    if (directory->fd < 0 || host_stat_descriptor(directory->fd, &status) < 0) {
        return;
    }
    int watch = watch_file(directory->fd, file_identity_of(&status), place->mount);
    if (watch > 0) {
        parent->tickets = (struct tickets){.parent = file_identity_of(&status),
                                           .directory = ticket_for(watch, all_names),
                                           .name = ticket_for(watch, name)};
        directory->mount = place->mount;
        place->start = directory;
        place->start_length = (size_t)(name - 1 - place->path);
    }
}

struct ticket freshness_watch_itself(struct place *place) {
    struct file_identity file = file_identity_of(&place->status);
    AUTO_CLOSE int fd = may_be_watched(place) ? host_pin(place) : -1;
    struct file_status status;
    if (fd < 0 || host_stat_descriptor(fd, &status) < 0 ||
        !same_file(file, file_identity_of(&status))) {
        return (struct ticket){0};
    }
    int watch = watch_file(fd, file, place->mount);
    struct ticket ticket = ticket_for(watch, own_attributes);
    bool holds = watch > 0 && resolve_look(place, RESOLVE_NAME) == 0 && place->found &&
                 same_file(file, file_identity_of(&place->status));
    return holds ? ticket : (struct ticket){0};
}

/* The user's other programs, and the workload itself, have the better claim to the last ones. */
static int open_instance(void) {
    int fds[SPARE_INSTANCES + 1];
    int count = 0;
    while (count <= SPARE_INSTANCES && (fds[count] = inotify_init1(IN_NONBLOCK)) >= 0) {
        count++;
    }
    int kept = count > SPARE_INSTANCES ? 1 : 0;
    while (count > kept) {
        close(fds[--count]);
    }
    return kept ? fds[0] : -1;
}

/* The guest gets the instance to poll. Its filter has no call that could read the events. */
long handle_fs_watch_names(struct call *call, struct fs_watch_names_arguments guest) {
    if (instance < 0 && can_watch) {
        instance = open_instance();
    }
    if (instance < 0 || !guest.wants_descriptor) {
        return instance < 0 ? -ENOSPC : 0;
    }
    call->hand_in_fd = instance;
    call->hand_in_survives_exec = true;
    return -EMFILE; /* what the guest finds if the descriptor does not arrive */
}

/* Closing an instance waits 15 ms for the kernel, unless its watches ended a moment earlier. */
static void stop_watching(void) {
    for (int watch = 1; watch <= highest_watch && watch_count > 0; watch++) {
        inotify_rm_watch(instance, watch);
    }
    watch_count = INT_MAX;
}

long handle_fs_catch_up(struct call *call, struct fs_catch_up_arguments guest) {
    (void)call;
    if (guest.is_last && instance >= 0) {
        stop_watching();
    } else {
        freshness_catch_up();
    }
    return 0;
}
