/* The layer for the files that fs serves: the host's, those of volumes and plugins, and /proc. */
#include "tree/layer.h"

#include "files/direct.h"
#include "stubs.h"
#include "tree/host/cache.h"
#include "tree/host/messages.h"
#include "tree/host/opening.h"
#include "tree/host/recent.h"
#include "tree/host/unmounted.h"

#include <unistd.h>

/* ---- Looking ---- */

static long ask_for_status(struct walk *walk, struct lookup *lookup, int flags) {
    long result = fs_look(put_path(walk), follow_flags(walk) | flags);
    cache_learn(walk, lookup, result, &last_reply()->status);
    return result == -ENOENT && is_in_scaffold(walk) ? unmounted_remember(walk)
                                                     : finish_request(walk, result);
}

static long host_look(struct walk *walk, struct file_status *status) {
    if (is_at_start(walk) && !walk->trailing_slash) {
        return host_status(walk->start, status);
    }
    if (is_unmounted(walk)) {
        return unmounted_remember(walk);
    }
    if (recent_find_status(walk, status)) {
        return 0;
    }
    struct lookup lookup;
    long result = cache_find(walk, USE_LOOK, &lookup);
    if (result < 0 || (result == 0 && (lookup.is_fresh || keeps_attributes(walk->mount)))) {
        *status = lookup.facts.status;
        return result;
    }
    uint32_t expected = recent_expect();
    result = ask_for_status(walk, &lookup, 0);
    *status = last_reply()->status;
    if (result == 0 && walk->mount->consistency == CONSISTENCY_STRICT) {
        recent_note_status(expected, walk);
    }
    return result;
}

static long host_access(struct walk *walk, int mode, bool uses_real_identity) {
    if (is_unmounted(walk)) {
        return unmounted_remember(walk);
    }
    struct lookup lookup;
    long found = cache_find(walk, USE_LOOK, &lookup);
    if (found < 0 || (found == 0 && (lookup.facts.granted & mode) == mode)) {
        return found;
    }
    int flags = follow_flags(walk) | (uses_real_identity ? 0 : AT_EACCESS);
    long result = fs_access(put_path(walk), flags, mode);
    if (result == -ENOENT && is_in_scaffold(walk)) {
        return unmounted_remember(walk);
    }
    if (result < 0) {
        cache_learn(walk, &lookup, result, NULL);
    } else if (found == 0 && keeps_attributes(walk->mount)) {
        cache_note_granted(&lookup, mode);
    }
    return finish_request(walk, result);
}

static long host_read_link(struct walk *walk) {
    if (is_unmounted(walk)) {
        return unmounted_remember(walk);
    }
    struct lookup lookup;
    long result = cache_find(walk, USE_LOOK, &lookup);
    if (result == 0) {
        struct file_reply *reply = (struct file_reply *)request_buffer();
        reply->status.mode = lookup.facts.status.mode;
        reply->description = 0;
        reply->target_length = lookup.facts.target_length;
        memcpy(reply->target, lookup.target, lookup.facts.target_length);
    } else if (result == CACHE_MISS) {
        result = ask_for_status(walk, &lookup, FS_WANTS_TARGET);
        cache_note_name_sufficed(walk, &lookup);
    }
    return result == 0 && !S_ISLNK(last_reply()->status.mode) ? -EINVAL : result;
}

static long host_stat_filesystem(struct walk *walk, struct statfs *status) {
    long result = fs_stat_filesystem(put_path(walk), follow_flags(walk));
    *status = *(const struct statfs *)last_reply();
    return finish_request(walk, result);
}

static long host_find_path(const struct walk *walk, char path[PATH_MAX], bool *is_deleted) {
    bool is_mount = walk->entry == walk->mount && walk->mount->is_directory;
    long length = is_mount ? walk->mount->path_length : fs_get_path(handle_of(walk->start));
    if (length > 0) {
        memcpy(path, is_mount ? tree_path(walk->mount) : request_buffer(), (size_t)length);
    }
    *is_deleted = !is_mount && reply_detail() & FS_DETAIL_DELETED;
    return length;
}

/* ---- Names ---- */

static long host_make(struct walk *walk, mode_t mode, const struct path *link_target) {
    long result;
    if (link_target) {
        memcpy(request_buffer(), link_target->text, link_target->length + 1);
        result = fs_symlink(put_path_at(walk, link_target->length + 1), 0);
    } else if (S_ISDIR(mode)) {
        result = fs_make_directory(put_path(walk), 0, mode);
    } else {
        result = fs_make_node(put_path(walk), 0, mode);
    }
    return finish_request(walk, result);
}

static long host_remove(struct walk *walk, bool directory) {
    bool wants_tickets = cache_expects_look(walk);
    long result = fs_remove(put_path(walk), (directory ? AT_REMOVEDIR : 0) |
                                                (wants_tickets ? FS_WANTS_TICKETS : 0));
    if (result == 0 && wants_tickets) {
        cache_note_removal(walk, &last_reply()->tickets);
    }
    return finish_request(walk, result);
}

static long finish_with_two(struct walk *first, struct walk *second, long result) {
    return finish_request(reply_detail() & FS_DETAIL_SECOND_PATH ? second : first, result);
}

static long host_rename(struct walk *from, struct walk *to, unsigned flags) {
    return finish_with_two(from, to,
                           fs_rename(put_path(from), flags, put_path_at(to, path_size(from))));
}

static long host_link(struct walk *existing, struct walk *added) {
    return finish_with_two(existing, added,
                           fs_link(put_path(existing), follow_flags(existing),
                                   put_path_at(added, path_size(existing))));
}

/* ---- Attributes ---- */

static long host_change(struct walk *walk, const struct change *change) {
    const struct timespec *times = change->times;
    /* Only fs knows the rights of the sandbox's own users. */
    bool may_date = shared->boot.dates_files && shared->boot.identities.count == 0;
    int fd = change->kind == CHANGE_TIMES && is_at_start(walk) && may_date
                 ? direct_short_cut(walk->start)
                 : 0;
    if (fd) {
        return host(SYS_utimensat, fd, NULL, times, 0);
    }
    int64_t base = put_path(walk);
    int flags = follow_flags(walk);
    long result;
    switch (change->kind) {
    case CHANGE_MODE:
        result = fs_change_mode(base, flags, change->mode);
        break;
    case CHANGE_OWNER:
        result = fs_change_owner(base, flags, change->owner.uid, change->owner.gid);
        tables()->owner_changes += shared->boot.identities.count > 0 ? 1 : 0;
        break;
    default:
        result = fs_set_times(base, flags, times[0].tv_sec, times[0].tv_nsec, times[1].tv_sec,
                              times[1].tv_nsec);
        break;
    }
    return finish_request(walk, result);
}

long host_use_attribute_prepared(int64_t base, int flags, const struct attribute_call *call) {
    if (call->kind == ATTRIBUTE_LIST) {
        return fs_list_attributes(base, flags);
    }
    char *name = request_buffer() + strlen(request_buffer()) + 1;
    size_t name_size = strlen(call->name) + 1;
    memcpy(name, call->name, name_size);
    if (call->kind == ATTRIBUTE_GET) {
        return fs_get_attribute(base, flags, (int64_t)call->size);
    }
    if (call->kind == ATTRIBUTE_REMOVE) {
        return fs_remove_attribute(base, flags);
    }
    long result = copy_in(name + name_size, call->value, call->size);
    return result < 0 ? result : fs_set_attribute(base, flags, (int64_t)call->size, call->flags);
}

static long host_use_attribute(struct walk *walk, const struct attribute_call *call) {
    return finish_request(walk,
                          host_use_attribute_prepared(put_path(walk), follow_flags(walk), call));
}

static long host_watch(struct walk *walk, const struct description *watcher, uint32_t mask) {
    return finish_request(
        walk, fs_add_watch(put_path(walk), follow_flags(walk), index_of(watcher), mask));
}

static long host_bind_socket(struct walk *walk, mode_t mode, int type, uint32_t channel) {
    return finish_request(walk, fs_bind_socket(put_path(walk), mode, type, channel));
}

static long host_offer_socket(struct walk *walk, uint32_t channel) {
    return finish_request(walk, fs_offer_socket(put_path(walk), channel));
}

const struct layer host_layer = {
    .look = host_look,
    .access = host_access,
    .read_link = host_read_link,
    .stat_filesystem = host_stat_filesystem,
    .open = host_open,
    .find_path = host_find_path,
    .open_parent = host_open_parent,
    .make = host_make,
    .remove = host_remove,
    .rename = host_rename,
    .link = host_link,
    .change = host_change,
    .use_attribute = host_use_attribute,
    .watch = host_watch,
    .bind_socket = host_bind_socket,
    .offer_socket = host_offer_socket,
};
