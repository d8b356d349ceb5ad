/* Requests that change the attributes of a file, named by path or open. */
#include "fs/denials.h"
#include "fs/owners.h"
#include "fs/permissions.h"
#include "fs/resolve.h"
#include "fs/special_files.h"
#include "handlers.h"

#include <unistd.h>

static int resolve_changeable(struct call *call, int64_t guest_base, int64_t guest_flags,
                              struct place *place) {
    int error = resolve_existing(call, guest_base, guest_flags, place);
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
    return error ? error
                 : owners_change_mode(&place, fifo_mode_to_set(&place, (mode_t)guest.mode & 07777));
}

long handle_fs_change_owner(struct call *call, struct fs_change_owner_arguments guest) {
    struct place place;
    int error = resolve_changeable(call, guest.base, guest.flags, &place);
    error = !error && place.mount->is_upper ? -EPERM : error; /* All its files are the caller's. */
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
