/* Requests that add, remove and move names. */
#include "fs/acl.h"
#include "fs/denials.h"
#include "fs/freshness.h"
#include "fs/handles.h"
#include "fs/hidden.h"
#include "fs/loans.h"
#include "fs/owners.h"
#include "fs/permissions.h"
#include "fs/pid_files.h"
#include "fs/resolve.h"
#include "fs/special_files.h"
#include "fs/tree.h"
#include "handlers.h"

#include <stdio.h>

static bool is_mount_point(const struct place *place) {
    return place->length == place->mount_length;
}

static bool is_its_start(const struct place *place) {
    return place->start && place->start_length == place->length;
}

/* Refuses to remove or move a name of the mount tree. To a program, a file of the host that is
 * mounted by itself looks like any other, so that refusal is explained. */
static int refuse_busy(const struct place *place) {
    const struct plan_mount *spec = place->mount->spec;
    bool is_host_file = place->found && is_mount_point(place) && spec && spec->type == MOUNT_HOST &&
                        S_ISREG(place->status.mode);
    return is_host_file ? deny(REPORT_MOUNTED_FILE, place, -1, -EBUSY) : -EBUSY;
}

/* Resolves the request's second path, and leaves the first in `first_path`. */
static int resolve_second(struct call *call, int64_t guest_base, char first_path[PATH_MAX],
                          struct place *place) {
    char path[PATH_MAX];
    long length = call_copy_text(call, 0, first_path, PATH_MAX);
    if (length >= 0) {
        length = call_copy_text(call, (size_t)length + 1, path, sizeof path);
    }
    if (length < 0) {
        return (int)length;
    }
    int error = resolve(call, guest_base, path, RESOLVE_NAME, place);
    call->detail = error == -FS_LINK ? FS_DETAIL_SECOND_PATH : 0;
    return error;
}

static int check_new_name(struct place *place, mode_t type) {
    bool directory = S_ISDIR(type);
    if (place->found) {
        return -EEXIST;
    }
    hidden_settle(place, type);
    if (place->trailing_slash && !directory) {
        return -ENOENT;
    }
    /* In an upper layer, anything else would stand for the removal of the mounts beneath it. */
    if (place->mount->is_upper && place->node && !directory) {
        return -EBUSY;
    }
    int error = check_writable(place, -1);
    return error || !is_mount_point(place) ? error : -EBUSY;
}

static int finish_creation(int error, struct place *place) {
    if (error) {
        return error;
    }
    error = owners_note_created(place);
    freshness_catch_up();
    return error;
}

/* In an upper layer, a character device with the number 0 says that the name has been removed. */
static bool is_whiteout(mode_t mode, int64_t guest_base) {
    return mode == S_IFCHR && guest_base == CHANGES_BASE;
}

long handle_fs_make_directory(struct call *call, struct fs_make_directory_arguments guest) {
    struct place place;
    int error = resolve_request(call, guest.base, RESOLVE_NAME, &place);
    if (!error) {
        error = check_new_name(&place, S_IFDIR);
    }
    if (!error) {
        mode_t mode = acl_mode_to_create(&place, false, guest.mode) & ALLPERMS;
        error = place.mount->backend->make_directory(&place, mode);
    }
    return finish_creation(error, &place);
}

long handle_fs_make_node(struct call *call, struct fs_make_node_arguments guest) {
    mode_t mode = (mode_t)guest.mode & (S_IFMT | 07777);
    if (!S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode) && !is_whiteout(mode, guest.base)) {
        return -EPERM;
    }
    struct place place;
    int error = resolve_request(call, guest.base, RESOLVE_NAME, &place);
    error = error ? error : check_new_name(&place, mode);
    error = error ? error : check_new_mode(&place, mode, false);
    if (!error) {
        mode = acl_mode_to_create(&place, false, guest.mode);
        error = place.mount->backend->make_node(&place, fifo_mode_to_create(&place, mode));
    }
    if (!error && !S_ISREG(mode) && !place.mount->is_upper &&
        place.mount->backend->stat(&place, &place.status) == 0) {
        (S_ISFIFO(mode) ? fifo_note_created : socket_note_created)(&place);
    }
    return finish_creation(error, &place);
}

/* Returns 1 if the host can reach the socket, or 0 if it has only made the name. */
long handle_fs_bind_socket(struct call *call, struct fs_bind_socket_arguments guest) {
    mode_t mode = S_IFSOCK | ((mode_t)guest.mode & 0777);
    struct place place;
    int error = resolve_request(call, guest.base, RESOLVE_NAME, &place);
    error = error ? error : check_new_name(&place, mode);
    error = error ? error : check_new_mode(&place, mode, false);
    if (error) {
        return error;
    }
    bool is_for_host = socket_is_for_host(&place, guest.type);
    error = is_for_host
                ? socket_bind_for_host(&place, mode, (int)guest.type, (uint32_t)guest.channel)
                : place.mount->backend->make_node(&place, mode);
    if (!error && !place.mount->is_upper &&
        place.mount->backend->stat(&place, &place.status) == 0) {
        socket_note_created(&place);
    }
    error = finish_creation(error, &place);
    return error ? error : is_for_host;
}

long handle_fs_symlink(struct call *call, struct fs_symlink_arguments guest) {
    char target[PATH_MAX];
    struct place place;
    int error = resolve_second(call, guest.base, target, &place);
    if (!error) {
        error = check_new_name(&place, S_IFLNK);
    }
    error = error ? error : place.mount->backend->make_symlink(&place, target);
    return finish_creation(error, &place);
}

long handle_fs_link(struct call *call, struct fs_link_arguments guest) {
    char path[PATH_MAX];
    struct place existing;
    struct place place;
    int error = resolve_existing(call, guest.base, guest.flags, &existing);
    if (!error) {
        error = resolve_second(call, guest.new_base, path, &place);
    }
    if (!error) {
        error = check_new_name(&place, S_IFREG);
    }
    if (error || existing.mount != place.mount) {
        return error ? error : -EXDEV;
    }
    error = place.mount->backend->link(&existing, &place);
    if (!error) {
        (void)pid_files_claim(&place, -1); /* The link is made, whoever else has the file. */
        freshness_catch_up();
    }
    return error;
}

static bool leads_to_a_visible_mount(const struct node *node) {
    for (const struct node *child = node ? node->children : NULL; child; child = child->sibling) {
        if (child->mount && child->mount->backend != &hidden_backend) {
            return true;
        }
    }
    return false;
}

static int check_removal(const struct place *place, bool directory) {
    if (!place->found) {
        return -ENOENT;
    }
    bool is_directory = S_ISDIR(place->status.mode);
    /* Linux names a missing permission first, and only the host's kernel knows of that. */
    bool kernel_decides =
        directory && place->mount->backend == &host_backend && !is_mount_point(place);
    if (!is_directory && (directory || place->trailing_slash) && !kernel_decides) {
        return -ENOTDIR;
    }
    if (is_mount_point(place)) {
        return is_directory && !directory ? -EISDIR : refuse_busy(place);
    }
    if (directory && leads_to_a_visible_mount(place->node)) {
        return -ENOTEMPTY;
    }
    /* The open file itself has no name to remove. */
    return is_its_start(place) ? -EINVAL : check_name_changeable(place);
}

long handle_fs_remove(struct call *call, struct fs_remove_arguments guest) {
    bool directory = guest.flags & AT_REMOVEDIR;
    struct place place;
    DECLARE_WATCHED_PARENT(parent);
    int error = resolve_request_unseen(call, guest.base, &place);
    if (!error && guest.flags & FS_WANTS_TICKETS && !permissions_are_emulated()) {
        freshness_catch_up();
        freshness_watch_parent(&place, &parent);
    }
    error = error ? error : resolve_look(&place, RESOLVE_NAME);
    error = error ? error : check_removal(&place, directory);
    error = error ? error : pid_files_check(&place, -1);
    error = error ? error : place.mount->backend->remove(&place, directory);
    if (!error) {
        owners_note_removed(&place);
        pid_files_release(&place);
        freshness_catch_up();
        parent.tickets.name.version++; /* It holds if the removal is the only change. */
        ((struct file_reply *)call->guest_buffer)->tickets = parent.tickets;
    }
    return error;
}

/* Whether the `hide` patterns let the file at `from` have the other name. */
static int check_stays_visible(const struct place *from, struct place *to) {
    hidden_settle(to, from->status.mode);
    if (to->mount->backend == &hidden_backend) {
        return check_name_changeable(to);
    }
    return S_ISDIR(from->status.mode) ? hidden_check_move(from, to) : 0;
}

/* A path that ends with a slash must name a directory. The backends never see the slash. */
static int check_slashes(const struct place *from, const struct place *to, int64_t flags) {
    const struct place *at_target = flags & RENAME_EXCHANGE ? to : from;
    if (!at_target->found) {
        return -ENOENT;
    }
    if ((from->trailing_slash && !S_ISDIR(from->status.mode)) ||
        (to->trailing_slash && !S_ISDIR(at_target->status.mode))) {
        return flags & RENAME_NOREPLACE && to->found ? -EEXIST : -ENOTDIR;
    }
    return 0;
}

static int check_rename(struct place *from, struct place *to, int64_t flags) {
    bool exchange = flags & RENAME_EXCHANGE;
    if (is_its_start(from) || is_its_start(to)) {
        return -EBUSY;
    }
    if (!from->found) {
        return -ENOENT;
    }
    /* Moving a directory above a mount would carry hidden or read-only files out from under it. */
    if (from->node || to->node) {
        return refuse_busy(from->node ? from : to);
    }
    int error = check_stays_visible(from, to);
    if (!error && exchange && to->found) {
        error = check_stays_visible(to, from);
    }
    if (error) {
        return error;
    }
    if (from->mount != to->mount) {
        error = check_parent(to);
        return error ? error : -EXDEV;
    }
    error = check_slashes(from, to, flags);
    error = error ? error : check_name_changeable(from);
    return error ? error : check_name_changeable(to);
}

long handle_fs_rename(struct call *call, struct fs_rename_arguments guest) {
    if (guest.flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE)) {
        return -EINVAL;
    }
    bool exchange = guest.flags & RENAME_EXCHANGE;
    char path[PATH_MAX];
    struct place from;
    struct place to;
    int error = resolve_request(call, guest.base, RESOLVE_NAME, &from);
    if (!error && !from.found) {
        error = check_parent(&from);
    }
    if (!error) {
        error = resolve_second(call, guest.new_base, path, &to);
    }
    if (!error) {
        error = check_rename(&from, &to, guest.flags);
    }
    if (!error) {
        error = pid_files_check(&from, -1);
    }
    if (!error && !(guest.flags & RENAME_NOREPLACE)) {
        error = pid_files_check(&to, -1);
    }
    if (!error) {
        error = from.mount->backend->rename(&from, &to, (unsigned)guest.flags);
    }
    if (!error && !exchange &&
        !same_file(file_identity_of(&from.status), file_identity_of(&to.status))) {
        owners_note_removed(&to);
    }
    if (!error) {
        pid_files_note_rename(&from, &to);
        handles_follow_rename(&from, &to, exchange);
        loans_follow_rename(from.path, to.path, exchange);
        freshness_catch_up();
    }
    return error;
}
