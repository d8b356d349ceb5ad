/* Requests that read or change the attributes of a file, named by path or open. */
#include "fs/fs.h"

#include "handlers.h"

#include <string.h>
#include <unistd.h>

long handle_fs_stat(struct call *call, struct fs_stat_arguments guest) {
    struct place place;
    int error = resolve_existing(call, guest.base, guest.flags, &place);
    if (!error) {
        memcpy(call->guest_buffer, &place.status, sizeof place.status);
    }
    return error;
}

long handle_fs_access(struct call *call, struct fs_access_arguments guest) {
    struct place place;
    call->uses_real_identity = !(guest.flags & AT_EACCESS);
    int error = resolve_existing(call, guest.base, guest.flags, &place);
    if (!error) {
        memcpy(call->guest_buffer, &place.status, sizeof place.status); /* for the name cache */
    }
    if (error || guest.mode == F_OK) {
        return error;
    }
    if (guest.mode & W_OK && !place.mount->writable && !S_ISCHR(place.status.mode)) {
        return -EROFS;
    }
    error = permit_access(&place, (int)guest.mode & (R_OK | W_OK | X_OK));
    return error ? error : place.mount->backend->access(&place, (int)guest.mode);
}

static long read_open_file_link(struct call *call) {
    static const char suffix[] = " (deleted)";
    bool deleted = false;
    if (!handle_find(call->detail)) {
        return -FS_REDIRECT;
    }
    long length = handle_describe(call, call->detail, call->guest_buffer, &deleted);
    if (length >= 0 && deleted) {
        memcpy(call->guest_buffer + length, suffix, sizeof suffix);
        length += (long)strlen(suffix);
    }
    call->detail = 0;
    return length;
}

long handle_fs_read_link(struct call *call, struct fs_read_link_arguments guest) {
    struct place place;
    int error = resolve_existing(call, guest.base, AT_SYMLINK_NOFOLLOW, &place);
    if (error) {
        return error;
    }
    if (!S_ISLNK(place.status.mode)) {
        memcpy(call->guest_buffer, &place.status, sizeof place.status); /* for the name cache */
        return -EINVAL;
    }
    long length = place.mount->backend->read_link(&place, call->guest_buffer, PATH_MAX);
    return length == -FS_REDIRECT ? read_open_file_link(call) : length;
}

long handle_fs_stat_filesystem(struct call *call, struct fs_stat_filesystem_arguments guest) {
    struct place place;
    struct statfs status = {0};
    int error = resolve_existing(call, guest.base, guest.flags, &place);
    if (!error) {
        error = place.mount->backend->stat_filesystem(&place, &status);
        memcpy(call->guest_buffer, &status, sizeof status);
    }
    return error;
}

static int resolve_changeable(struct call *call, int64_t guest_base, int64_t guest_flags,
                              struct place *place) {
    int error = resolve_existing(call, guest_base, guest_flags, place);
    if (!error && place->mount->backend == &dev_backend &&
        place->status.special_major == TERMINAL_SLAVE_MAJOR) {
        call->detail = place->status.special_minor;
        return -FS_TERMINAL;
    }
    return error ? error : check_writable(place, -1);
}

long handle_fs_change_mode(struct call *call, struct fs_change_mode_arguments guest) {
    struct place place;
    int error = resolve_changeable(call, guest.base, guest.flags, &place);
    if (!error) {
        error = S_ISLNK(place.status.mode)
                    ? -EOPNOTSUPP
                    : check_new_mode(&place, guest.mode, S_ISDIR(place.status.mode));
    }
    error = error ? error : permit_owner(&place);
    return error ? error : owners_change_mode(&place, (mode_t)guest.mode & 07777);
}

long handle_fs_change_owner(struct call *call, struct fs_change_owner_arguments guest) {
    struct place place;
    int error = resolve_changeable(call, guest.base, guest.flags, &place);
    error = error ? error : permit_new_owner(&place, (uid_t)guest.user, (gid_t)guest.group);
    return error ? error : owners_change(&place, (uid_t)guest.user, (gid_t)guest.group);
}

long handle_fs_set_times(struct call *call, struct fs_set_times_arguments guest) {
    const struct timespec times[2] = {
        {.tv_sec = guest.access_seconds, .tv_nsec = guest.access_nanos},
        {.tv_sec = guest.modify_seconds, .tv_nsec = guest.modify_nanos},
    };
    struct place place;
    int error = resolve_changeable(call, guest.base, guest.flags, &place);
    if (!error && permit_owner(&place) < 0) {
        bool only_touches = times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW;
        error = only_touches ? permit_access(&place, W_OK) : -EPERM;
    }
    return error ? error : place.mount->backend->set_times(&place, times);
}
