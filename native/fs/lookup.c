/* Requests that look at a file without opening or changing it. */
#include "fs/denials.h"
#include "fs/freshness.h"
#include "fs/permissions.h"
#include "fs/resolve.h"
#include "handlers.h"

#include <string.h>
#include <unistd.h>

/* Only there does the guest keep attributes. Those of other files end with their name's ticket. */
static bool needs_own_ticket(const struct place *place) {
    return place->found && place->mount->cacheable &&
           (S_ISDIR(place->status.mode) || place->length == place->mount_length);
}

long handle_fs_look(struct call *call, struct fs_look_arguments guest) {
    struct file_reply *reply = (struct file_reply *)call->guest_buffer;
    struct place place;
    DECLARE_WATCHED_PARENT(parent);
    long error = resolve_request_unseen(call, guest.base, &place);
    if (!error && guest.flags & FS_WANTS_TICKETS) {
        freshness_catch_up();
        freshness_watch_parent(&place, &parent);
    }
    error = error ? error : resolve_look(&place, resolve_mode_of(guest.flags));
    if (error) {
        return error;
    }
    if (guest.flags & FS_WANTS_TICKETS && needs_own_ticket(&place)) {
        parent.tickets.attributes = freshness_watch_itself(&place);
    }
    reply->tickets = parent.tickets;
    reply->status = place.status;
    permissions_describe(&place);
    if (!place.found) {
        return note_missing(&place);
    }
    if (guest.flags & FS_WANTS_TARGET && S_ISLNK(place.status.mode)) {
        error = place_read_link(&place, reply);
        permissions_describe(&place);
    }
    return error < 0 ? error : 0;
}

long handle_fs_access(struct call *call, struct fs_access_arguments guest) {
    struct place place;
    call->uses_real_identity = !(guest.flags & AT_EACCESS);
    int error = resolve_existing(call, guest.base, guest.flags, &place);
    if (error || guest.mode == F_OK) {
        return error;
    }
    if (guest.mode & W_OK && !place.mount->writable && !S_ISCHR(place.status.mode) &&
        !is_written_in_guest(&place)) {
        return -EROFS;
    }
    error = permit_access(&place, (int)guest.mode & (R_OK | W_OK | X_OK));
    return error ? error : place.mount->backend->access(&place, (int)guest.mode);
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
