/* What the policy forbids a guest to do to a place, and the reports that say so. */
#include "fs/denials.h"

#include "fs/permissions.h"
#include "fs/resolve.h"
#include "lib/mounts/discards.h"
#include "lib/service/report.h"
#include "lib/service/service.h"
#include <stdio.h>

static void report_place(enum report_kind kind, const struct place *place, int open_flags,
                         bool audited) {
    report_send(&(struct report_details){
        .kind = kind,
        .guest = &place->call->guest,
        .mount = place->mount->spec,
        .detail = open_flags,
        .audited = audited,
        .text = place->length ? place->path : "/",
    });
}

int deny(enum report_kind kind, const struct place *place, int open_flags, int error) {
    report_place(kind, place, open_flags, false);
    return error;
}

int deny_owner(const struct place *place, uint32_t id) {
    char text[16];
    (void)snprintf(text, sizeof text, "%u", id);
    report_send(&(struct report_details){
        .kind = REPORT_NO_USER, .guest = &place->call->guest, .text = text});
    return -EPERM;
}

int note_missing(const struct place *place) {
    return !place->mount->spec && plan->audit ? deny(REPORT_PROBED, place, -1, -ENOENT) : -ENOENT;
}

static int check_change(enum report_kind kind, const struct place *place, int open_flags) {
    const struct mount *mount = place->mount;
    if (mount->fixes_attributes && open_flags < 0) {
        return -EPERM;
    }
    if (mount->writable && !mount->spec->audited) {
        discards_note_change(mount->spec);
        return 0;
    }
    if (mount->backend == &hidden_backend) {
        bool is_beneath = !place->node && place->length > place->mount_length;
        return deny(REPORT_HIDDEN, place, open_flags, is_beneath ? -ENOENT : -EACCES);
    }
    int error = place->found ? 0 : check_parent(place);
    if (error && mount->spec) {
        return error; /* It would fail on a writable mount too. */
    }
    if (mount->writable) {
        report_place(kind, place, open_flags, true);
        return 0;
    }
    return deny(kind, place, open_flags, error ? error : -EROFS);
}

int check_writable(const struct place *place, int open_flags) {
    int error =
        check_change(place->found ? REPORT_READ_ONLY : REPORT_READ_ONLY_NAME, place, open_flags);
    return error || place->found ? error : permit_name_change(place);
}

int check_name_changeable(const struct place *place) {
    int error = check_change(REPORT_READ_ONLY_NAME, place, -1);
    return error ? error : permit_name_change(place);
}

/* Our mounts are nosuid, but the host's own view of the same file may not be. */
int check_new_mode(const struct place *place, int64_t guest_mode, bool directory) {
    bool set_id = guest_mode & S_ISUID || (guest_mode & S_ISGID && guest_mode & S_IXGRP);
    const struct plan_mount *spec = place->mount->spec;
    if (set_id && !directory &&
        (spec->type == MOUNT_HOST || spec->type == MOUNT_PLUGIN || spec->changes ||
         spec->scratch)) {
        return deny(REPORT_SET_ID, place, -1, -EPERM);
    }
    return 0;
}
