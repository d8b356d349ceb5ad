#include "tree/private/status.h"

#include "clock.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "tree/host/messages.h"
#include "tree/private/devices.h"
#include "tree/private/events.h"
#include "tree/private/extended_attributes.h"
#include "tree/private/mirror.h"
#include "tree/private/rights.h"
#include "tree/private/saving.h"
#include "tree/private/storage.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    FLAGS_ARE_VALID = 0x20 /* ST_VALID, which the C library keeps to itself */
};

struct status_call {
    struct walk *walk;
    struct file_status *status;
    const struct change *change;
};

/* ---- Looking ---- */

struct file_status node_status(struct node *node) {
    if (is_terminal_node(node)) {
        return terminal_slave_status(node->status.special_minor);
    }
    storage_measure(node);
    storage_note_stores(node, NULL);
    mirror_fetch_times(node);
    struct file_status status = node->status;
    status.size = node->is_resizing ? storage_true_size(node) : status.size;
    return status;
}

long private_status(const struct description *description, struct file_status *status) {
    tables_lock();
    struct node *node = node_at(description->node);
    if (node->storage == STORAGE_UPPER) {
        storage_note_stores(node, description); /* It may have no name to be found by. */
    }
    *status = node_status(node);
    tables_unlock();
    return 0;
}

static long attempt_look(void *context) {
    const struct status_call *call = context;
    struct found found;
    long result = lookup_existing(call->walk, &found);
    if (result == 0) {
        *call->status = node_status(found.node);
    }
    return result;
}

long private_look(struct walk *walk, struct file_status *status) {
    return transaction_run(attempt_look, &(struct status_call){.walk = walk, .status = status});
}

struct access_call {
    struct walk *walk;
    int mode;
    bool uses_real_identity;
};

static long attempt_access(void *context) {
    const struct access_call *call = context;
    struct found found;
    long result = lookup_existing(call->walk, &found);
    if (result < 0) {
        return result;
    }
    struct file_status status = node_status(found.node);
    if (call->mode & W_OK && call->walk->mount->kind == TREE_DEVICES && !S_ISCHR(status.mode)) {
        return -EROFS;
    }
    return rights_by_status(found.node, &status, call->mode, call->uses_real_identity);
}

long private_access(struct walk *walk, int mode, bool uses_real_identity) {
    return transaction_run(attempt_access, &(struct access_call){walk, mode, uses_real_identity});
}

static void count_room(const struct tree_entry *mount, struct statfs *status) {
    const struct private_mount *state = mount_state(mount);
    uint64_t limit = is_private_mount(mount) ? mount_size_limit(mount) : 0;
    uint64_t charged = state->charged;
    status->f_blocks = limit / PAGE_BYTES;
    status->f_bavail = status->f_bfree = limit > charged ? (limit - charged) / PAGE_BYTES : 0;
    status->f_files = mount_node_limit();
    status->f_ffree = mount_node_limit() - state->node_count;
}

long private_stat_filesystem(struct walk *walk, struct statfs *status) {
    const struct tree_entry *mount = walk->mount;
    struct file_status file;
    long result = private_look(walk, &file);
    if (result < 0) {
        return result;
    }
    *status = (struct statfs){.f_bsize = PAGE_BYTES, .f_frsize = PAGE_BYTES, .f_namelen = NAME_MAX};
    if (mount->keeps_changes && !mount->size) {
        memcpy(request_buffer(), tree_path(mount), mount->path_length + 1U);
        result = fs_stat_filesystem(CHANGES_BASE, 0);
        *status = *(const struct statfs *)last_reply();
    } else {
        count_room(mount, status);
    }
    status->f_type = mount->kind == TREE_OVERLAY ? OVERLAYFS_SUPER_MAGIC : TMPFS_MAGIC;
    status->f_flags = FLAGS_ARE_VALID | ST_NOSUID | ST_RELATIME |
                      (mount->kind == TREE_DEVICES ? ST_RDONLY : ST_NODEV);
    return result;
}

/* ---- Changing ---- */

static bool is_valid_time(struct timespec time) {
    return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
           (time.tv_nsec >= 0 && time.tv_nsec < NANOS_PER_SECOND);
}

static long check_times(const struct node *node, const struct timespec times[2]) {
    if (!is_valid_time(times[0]) || !is_valid_time(times[1])) {
        return -EINVAL;
    }
    bool only_touches = times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW;
    long result = rights_of_owner(node);
    return result < 0 && only_touches ? rights_to_access(node, W_OK) : result;
}

static long check_change(const struct node *node, const struct change *change) {
    switch (change->kind) {
    case CHANGE_MODE:
        return S_ISLNK(node->status.mode) ? -EOPNOTSUPP : rights_of_owner(node);
    case CHANGE_OWNER:
        return rights_to_give(node, change->owner);
    default:
        return check_times(node, change->times);
    }
}

static void set_owner(struct node *node, struct identity owner) {
    struct file_status *status = &node->status;
    JOURNAL_SET(status->uid, owner.uid == (uid_t)-1 ? status->uid : owner.uid);
    JOURNAL_SET(status->gid, owner.gid == (gid_t)-1 ? status->gid : owner.gid);
    if (!is_directory(node)) {
        JOURNAL_SET(status->mode,
                    status->mode & ~(S_ISUID | (status->mode & S_IXGRP ? S_ISGID : 0)));
    }
}

static bool changes_rights(const struct node *node, struct identity owner) {
    const struct file_status *status = &node->status;
    return (owner.uid != (uid_t)-1 && owner.uid != status->uid) ||
           (owner.gid != (gid_t)-1 && owner.gid != status->gid) ||
           status->mode & (S_ISUID | S_ISGID);
}

static void set_time(struct file_time *time, struct timespec given, struct file_time now) {
    if (given.tv_nsec != UTIME_OMIT) {
        JOURNAL_SET(time->seconds, given.tv_nsec == UTIME_NOW ? now.seconds : given.tv_sec);
        JOURNAL_SET(time->nanos, given.tv_nsec == UTIME_NOW ? now.nanos : given.tv_nsec);
    }
}

static uint32_t event_for(const struct change *change) {
    if (change->kind != CHANGE_TIMES) {
        return IN_ATTRIB;
    }
    if (change->times[0].tv_nsec == UTIME_OMIT) {
        return IN_MODIFY;
    }
    return change->times[1].tv_nsec == UTIME_OMIT ? IN_ACCESS : IN_ATTRIB;
}

static long change_device(const struct node *node, const struct change *change) {
    if (!is_terminal_node(node)) {
        return -EROFS;
    }
    return terminal_change(node->status.special_minor, change);
}

static long attempt_change(void *context) {
    const struct status_call *call = context;
    const struct change *change = call->change;
    struct found found;
    long result = lookup_existing(call->walk, &found);
    if (result < 0) {
        return result;
    }
    struct node *node = found.node;
    if (call->walk->mount->kind == TREE_DEVICES && !S_ISSOCK(node->status.mode)) {
        return change_device(node, change);
    }
    result = check_change(node, change);
    if (result == 0 && (change->kind != CHANGE_OWNER || changes_rights(node, change->owner))) {
        result = is_root_node(node) ? attributes_need_all(node) : saving_need(node);
    }
    if (result < 0) {
        return result;
    }
    storage_note_stores(node, is_at_start(call->walk) ? call->walk->start : NULL);
    mirror_fetch_times(node);
    node_note_change(node);
    struct file_status old = node->status;
    if (change->kind == CHANGE_MODE) {
        rights_set_mode(node, change->mode);
    } else if (change->kind == CHANGE_OWNER) {
        set_owner(node, change->owner);
    } else {
        set_time(&node->status.accessed, change->times[0], node->status.changed);
        set_time(&node->status.modified, change->times[1], node->status.changed);
    }
    if (change->kind == CHANGE_TIMES) {
        result = mirror_times(node);
    } else if (node->status.mode != old.mode || node->status.uid != old.uid ||
               node->status.gid != old.gid) {
        result = mirror_rights(node, change->kind == CHANGE_MODE);
    }
    if (result == 0) {
        events_tell(node, found_name(call->walk, &found), event_for(change));
    }
    return result;
}

long private_change(struct walk *walk, const struct change *change) {
    return transaction_run(attempt_change, &(struct status_call){.walk = walk, .change = change});
}
