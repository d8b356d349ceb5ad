#include "tree/host/opening.h"

#include "files/direct.h"
#include "files/fifo.h"
#include "files/regular.h"
#include "stubs.h"
#include "tree/host/cache.h"
#include "tree/host/kept.h"
#include "tree/host/listing.h"
#include "tree/host/messages.h"
#include "tree/host/recent.h"
#include "tree/host/unmounted.h"
#include "tree/host/watching.h"

/* The flags with which an open only reads. */
enum {
    READING_FLAGS =
        O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | LARGE_FILE_FLAG | OPEN_FOR_EXECUTION
};

/* ---- The status of an open file ---- */

static struct file_time time_of(struct timespec time) {
    return (struct file_time){time.tv_sec, time.tv_nsec};
}

/* Only fs knows what the guest is to see of an owner, so this fails once that may have changed. */
static bool stat_directly(struct description *description, int fd, struct file_status *status) {
    const struct open_file *file = open_file_of(description);
    struct stat now;
    if (host(SYS_fstat, fd, &now) < 0 || now.st_uid != file->host_owner.uid ||
        now.st_gid != file->host_owner.gid || file->owner_changes != tables()->owner_changes) {
        return false;
    }
    *status = file->status;
    status->mode = now.st_mode;
    status->links = (uint32_t)now.st_nlink;
    status->size = (uint64_t)now.st_size;
    status->blocks = (uint64_t)now.st_blocks;
    status->accessed = time_of(now.st_atim);
    status->modified = time_of(now.st_mtim);
    status->changed = time_of(now.st_ctim);
    return true;
}

/* The filter has fstat wherever it has what a strict mount's cache needs. */
static int descriptor_to_stat(const struct description *description) {
    if (!shared->tree.can_watch || mount_of(description)->consistency != CONSISTENCY_STRICT ||
        description->kind != KIND_FILE) {
        return 0;
    }
    return description->kept ? kept_descriptor(description) : direct_cached(description);
}

long host_status(struct description *description, struct file_status *status) {
    if (description->is_fixed || recent_serves_open_file(description)) {
        *status = open_file_of(description)->status;
        return 0;
    }
    int fd = descriptor_to_stat(description);
    if (fd && stat_directly(description, fd, status)) {
        return 0;
    }
    request_buffer()[0] = '\0';
    long result = fs_look(handle_of(description), AT_SYMLINK_NOFOLLOW);
    *status = last_reply()->status;
    return result;
}

/* ---- Opening through fs ---- */

static bool only_reads(int flags) {
    return !(flags & ~READING_FLAGS);
}

/* A file without blocks may be one of the kernel's, whose size says nothing about its contents. */
static bool is_fixed(const struct tree_entry *mount, int flags, const struct file_status *status) {
    bool is_lower = mount->kind == TREE_OVERLAY && !(flags & O_ACCMODE);
    return (keeps_attributes(mount) || is_lower) && !(flags & (O_DIRECT | O_PATH)) &&
           (S_ISDIR(status->mode) || (S_ISREG(status->mode) && status->blocks > 0));
}

static void take_reply(struct description *description, const struct tree_entry *mount, int flags) {
    static const uint8_t kinds[] = {
        [OPENED_FILE] = KIND_FILE,
        [OPENED_DIRECTORY] = KIND_DIRECTORY,
        [OPENED_PATH] = KIND_PATH,
        [OPENED_FIFO] = KIND_PATH, /* until it has its endpoint */
    };
    const struct open_reply *reply = (const struct open_reply *)last_reply();
    struct open_file *file = open_file_of(description);
    file->status = reply->status;
    file->host_owner = reply->host_owner;
    file->may_run = flags & OPEN_FOR_EXECUTION;
    file->may_fail_close = reply->may_fail_close;
    file->is_new = reply->is_new;
    file->key = 0;
    file->bookmark = 0;
    file->subject = reply->subject;
    description->mount = tree_index(mount);
    description->device = reply->device;
    description->direct = reply->direct;
    description->is_fixed = mount && is_fixed(mount, flags, &reply->status);
    description->kind = kinds[reply->kind % sizeof kinds];
    if (reply->is_pid_file) {
        current_process()->record->foreign_pid = reply->foreign_pid;
    }
}

/* What is read on a strict mount serves only the calls that follow at once, and may be wasted. */
static size_t bytes_to_bring(const struct tree_entry *mount, int flags) {
    if (flags & O_DIRECTORY && only_reads(flags & ~O_DIRECTORY)) {
        return host_listing_to_bring();
    }
    if (!mount || !only_reads(flags)) {
        return 0;
    }
    if (keeps_attributes(mount) || mount->kind == TREE_OVERLAY) {
        return flags & OPEN_FOR_EXECUTION ? PAGE_BYTES : READ_AHEAD_SIZE;
    }
    bool pays = current_thread()->ahead.wastes < MOST_WASTED_READS && !(flags & OPEN_FOR_EXECUTION);
    return mount->consistency == CONSISTENCY_STRICT && pays && recent_can_serve() ? READ_AHEAD_SIZE
                                                                                  : 0;
}

long host_open_prepared(int64_t base, const struct tree_entry *mount, int flags, mode_t mode,
                        struct description **opened) {
    struct description *description = *opened = description_create(KIND_PATH, kept_flags(flags));
    if (!description) {
        return -ENFILE;
    }
    open_file_of(description)->owner_changes = tables()->owner_changes;
    size_t ahead = bytes_to_bring(mount, flags);
    uint32_t expected = recent_expect();
    long result = fs_open(base, flags, mode, index_of(description), (int64_t)ahead);
    if (result < 0) {
        return result;
    }
    take_reply(description, mount, flags);
    recent_note_open(expected, description);
    const struct open_reply *reply = (const struct open_reply *)last_reply();
    regular_note_ahead(description, 0, (const char *)reply + READ_AHEAD_OFFSET,
                       description->kind == KIND_FILE ? reply->ahead_size : 0, ahead);
    host_listing_note_open(description, flags & O_DIRECTORY ? ahead : 0);
    return 0;
}

long host_open_parent(const struct walk *walk, struct description **parent) {
    *parent = description_create(KIND_PATH, O_PATH);
    long result = *parent ? fs_open_parent(handle_of(walk->start), index_of(*parent)) : -ENFILE;
    if (result >= 0) {
        take_reply(*parent, walk->mount, O_PATH);
        (*parent)->tree_entry = (uint16_t)result;
    }
    return result < 0 ? result : 0;
}

/* ---- Opening without fs ---- */

/* inotify does not tell of a change of mode through another link, so the file itself is asked. */
static bool is_unchanged(struct description *description) {
    struct open_file *file = open_file_of(description);
    uint32_t expected = recent_expect();
    int fd = descriptor_to_stat(description);
    struct file_status now;
    if (!fd || !stat_directly(description, fd, &now) || now.mode != file->status.mode) {
        return false;
    }
    file->status = now;
    recent_note_open(expected, description);
    return true;
}

static struct description *open_kept(const struct walk *walk, const struct lookup *lookup,
                                     int flags) {
    const struct file_status *status = &lookup->facts.status;
    struct description *description = only_reads(flags) && S_ISREG(status->mode)
                                          ? kept_open(lookup->path_hash, status, flags)
                                          : NULL;
    if (!description) {
        return NULL;
    }
    description->mount = tree_index(walk->mount);
    description->is_fixed = is_fixed(walk->mount, flags, status);
    if (!keeps_attributes(walk->mount) && !is_unchanged(description)) {
        description_release(&description);
        return NULL;
    }
    return description;
}

static long open_through_fs(struct walk *walk, struct lookup *lookup, int flags, mode_t mode,
                            struct description **opened) {
    const struct tree_entry *mount = tree_index(walk->mount) ? walk->mount : NULL;
    long result = host_open_prepared(put_path(walk), mount, flags, mode, opened);
    const struct open_reply *reply = (const struct open_reply *)last_reply();
    if (only_reads(flags & ~O_DIRECTORY)) {
        cache_learn(walk, lookup, result, &reply->status);
    }
    if (result == -ENOENT && !(flags & O_CREAT) && is_in_scaffold(walk)) {
        return unmounted_refuse(walk, flags); /* Only an audit asks fs about such a path. */
    }
    if (result < 0) {
        return finish_request(walk, result);
    }
    struct description *description = *opened;
    description->tree_entry = (flags & O_TMPFILE) == O_TMPFILE ? 0 : tree_index(walk->entry);
    if (reply->kind == OPENED_FIFO) {
        return fifo_open(description, file_identity_of(&reply->status),
                         reply->is_inherited ? walk->path : NULL);
    }
    if (only_reads(flags & ~O_DIRECTORY) && walk->mount->consistency == CONSISTENCY_STRICT) {
        recent_note_opened_path(walk);
    }
    /* One that is not hot yet may still be kept when it is mapped. */
    bool can_be_found = keeps_attributes(walk->mount) || (cache_is_hot(lookup) && watching_is_on());
    if (description->kind == KIND_FILE && only_reads(flags) && can_be_found && !is_at_start(walk)) {
        open_file_of(description)->key = lookup->path_hash;
        if (cache_is_hot(lookup)) {
            kept_consider(description);
        }
    }
    return 0;
}

long host_open(struct walk *walk, int flags, mode_t mode, struct description **opened) {
    if ((!(flags & O_CREAT) || walk->has_left_host_link) && is_unmounted(walk)) {
        return unmounted_refuse(walk, flags);
    }
    struct lookup lookup;
    lookup.use = USE_OPEN;
    lookup.path_hash = 0;
    lookup.has_key = false;
    long result =
        only_reads(flags & ~O_DIRECTORY) ? cache_find(walk, USE_OPEN, &lookup) : CACHE_MISS;
    if (result < 0) {
        return result;
    }
    if (result == 0 && (*opened = open_kept(walk, &lookup, flags))) {
        return 0;
    }
    return open_through_fs(walk, &lookup, flags, mode, opened);
}
