/* What the policy forbids a guest to do to a place, and the reports that say so. */
#include "services/fs/fs.h"

#include "services/report.h"

int deny(enum report_kind kind, const struct place *place, int open_flags, int error) {
    report_send(kind, &place->call->guest, place->mount->spec, open_flags,
                place->length ? place->path : "/");
    return error;
}

int check_writable(const struct place *place, int open_flags) {
    const struct mount *mount = place->mount;
    if (mount->writable) {
        return 0;
    }
    if (mount->backend == &hidden_backend) {
        return deny(REPORT_HIDDEN, place, open_flags, place->node ? -EACCES : -ENOENT);
    }
    int error = place->found ? 0 : check_parent(place);
    if (error && mount->spec) {
        return error; /* It would fail on a writable mount too. */
    }
    return deny(REPORT_READ_ONLY, place, open_flags, error ? error : -EROFS);
}

/* Our mounts are nosuid, but the host's own view of the same file may not be. */
int check_new_mode(const struct place *place, int64_t guest_mode) {
    bool directory = place->found && S_ISDIR(place->status.mode);
    bool set_id = guest_mode & S_ISUID || (guest_mode & S_ISGID && guest_mode & S_IXGRP);
    if (set_id && !directory && place->mount->spec->type == MOUNT_HOST) {
        return deny(REPORT_SET_ID, place, -1, -EPERM);
    }
    return 0;
}
