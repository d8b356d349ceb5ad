#include "fs/open.h"

#include "fs/acl.h"
#include "fs/denials.h"
#include "fs/file_systems.h"
#include "fs/freshness.h"
#include "fs/handles.h"
#include "fs/hidden.h"
#include "fs/listing.h"
#include "fs/loans.h"
#include "fs/owners.h"
#include "fs/permissions.h"
#include "fs/pid_files.h"
#include "fs/plugins.h"
#include "fs/resolve.h"
#include "fs/special_files.h"
#include "fs/staging.h"
#include "fs/stored_files.h"
#include "handlers.h"
#include "lib/service/service.h"
#include "operations.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    PASSED_FLAGS = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_SYNC | O_DIRECT |
                   O_TMPFILE | O_NOATIME | O_NOFOLLOW, /* O_TMPFILE includes O_DIRECTORY */
    PATH_FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW,
};

static int needed_access(int flags) {
    int access = flags & O_ACCMODE;
    return (access != O_WRONLY ? R_OK : 0) | (access != O_RDONLY || flags & O_TRUNC ? W_OK : 0);
}

static bool is_for_writing(int flags) {
    return needed_access(flags) & W_OK;
}

static bool is_temporary(int flags) {
    return (flags & O_TMPFILE) == O_TMPFILE;
}

/* Everything that a mount of host files passes on. The rest could reach a host process or device.
 */
static bool is_plain(const struct place *place) {
    mode_t mode = place->status.mode;
    return (S_ISREG(mode) || S_ISDIR(mode)) && !staging_is_host_procfs(place);
}

static int check_creation(const struct place *place, int flags, int64_t guest_mode) {
    int error = check_writable(place, flags);
    if (error) {
        return error;
    }
    return check_new_mode(place, guest_mode, false);
}

static int check_missing(const struct place *place, int flags, int64_t guest_mode) {
    if (flags & O_CREAT && place->mount->is_upper && place->node) {
        return -EBUSY; /* A file there would stand for the removal of the mounts beneath it. */
    }
    if (flags & O_CREAT) {
        (void)note_missing(place);
        return place->trailing_slash ? -EISDIR : check_creation(place, flags, guest_mode);
    }
    if (place->mount->backend == &hidden_backend) {
        return deny(REPORT_HIDDEN, place, flags, -ENOENT);
    }
    return note_missing(place);
}

static int check_existing(const struct place *place, int flags, int64_t guest_mode) {
    mode_t type = place->status.mode;
    bool writes = is_for_writing(flags);
    if (flags & O_CREAT && flags & O_EXCL) {
        return -EEXIST;
    }
    if (flags & O_DIRECTORY && !S_ISDIR(type)) {
        return -ENOTDIR;
    }
    if (flags & O_PATH) {
        return 0;
    }
    if (S_ISLNK(type)) {
        return -ELOOP;
    }
    if (is_temporary(flags)) {
        return check_creation(place, flags, guest_mode);
    }
    if (S_ISDIR(type) && (writes || flags & O_CREAT)) {
        return -EISDIR;
    }
    if (fifo_is_for_guests(place)) {
        return place->mount->backend->access(place, needed_access(flags));
    }
    if (S_ISSOCK(type)) {
        return -ENXIO;
    }
    if (!is_plain(place)) {
        return deny(REPORT_SPECIAL_FILE, place, flags, -EACCES);
    }
    return writes && !is_written_in_guest(place) ? check_writable(place, flags) : 0;
}

static int check_executable(const struct place *place) {
    if (!S_ISREG(place->status.mode)) {
        return -EACCES;
    }
    int error = permit_access(place, X_OK);
    return error ? error : place->mount->backend->access(place, X_OK);
}

static int check_permission(const struct place *place, int flags, bool executes) {
    if (executes) {
        return check_executable(place);
    }
    if (!place->found || flags & O_PATH) {
        return 0;
    }
    return permit_access(place, is_temporary(flags) ? W_OK | X_OK : needed_access(flags));
}

static struct opened expected_reply(const struct place *place, int flags) {
    if (flags & O_PATH) {
        return (struct opened){.kind = OPENED_PATH};
    }
    if (place->found && S_ISDIR(place->status.mode) && !is_temporary(flags)) {
        return (struct opened){.kind = OPENED_DIRECTORY};
    }
    if (place->found && S_ISFIFO(place->status.mode)) {
        return (struct opened){.kind = OPENED_FIFO};
    }
    return (struct opened){.kind = OPENED_FILE, .direct = place->mount->direct};
}

/* An empty file has nothing to map, and the kernel drops its capabilities when it grows. */
static bool has_capabilities(const struct place *place) {
    if (place->mount->spec->type != MOUNT_HOST || place->status.size == 0) {
        return false;
    }
    long size = place->mount->backend->get_attribute(place, "security.capability", NULL, 0);
    return size != -ENODATA && size != -EOPNOTSUPP;
}

/* The kernel takes a program's privileges away on a write, but not on a store through a mapping. */
static bool is_privileged(const struct place *place) {
    return !is_stored(place->mount) &&
           (place->status.mode & (S_ISUID | S_ISGID) || has_capabilities(place));
}

static int check_lendable(const struct place *opened, const struct handle *handle) {
    if (!opened->found || !S_ISREG(opened->status.mode) || !is_plain(opened)) {
        return -EACCES;
    }
    bool writes = (handle->flags & O_ACCMODE) != O_RDONLY;
    return writes && is_privileged(opened) ? -EPERM : 0;
}

/* The name may have been given to another file since it was checked, so check what was opened. */
int check_opened(struct call *call, int64_t guest_handle, const struct handle *handle) {
    struct place opened;
    int error = resolve(call, guest_handle, "", RESOLVE_NO_FOLLOW, &opened);
    return error ? error : check_lendable(&opened, handle);
}

/* A file without blocks may be one of the kernel's, whose size says nothing about its contents. */
static bool can_be_read_ahead(const struct place *opened, const struct handle *handle) {
    return handle->reply.kind == OPENED_FILE && !(handle->flags & O_DIRECT) &&
           (handle->flags & O_ACCMODE) == O_RDONLY && is_plain(opened) &&
           opened->status.blocks > 0 && !is_plugin(opened->mount);
}

static bool can_be_listed_ahead(const struct handle *handle) {
    const struct mount *mount = handle->mount;
    return handle->reply.kind == OPENED_DIRECTORY && mount->backend == &host_backend &&
           !mount->is_remote && plan->operations >> OPERATION_FS_LIST & 1;
}

static void read_ahead(const struct place *opened, struct handle *handle,
                       struct fs_open_arguments guest, struct open_reply *reply) {
    if (guest.ahead <= 0 || guest.ahead > READ_AHEAD_SIZE) {
        return;
    }
    struct span ahead = {opened->call->guest_buffer + READ_AHEAD_OFFSET, (size_t)guest.ahead};
    long count = 0;
    if (can_be_read_ahead(opened, handle)) {
        count = handle->mount->backend->read(handle, ahead.bytes, ahead.size, 0);
    } else if (can_be_listed_ahead(handle)) {
        count = listing_read(opened->call, guest.handle, 0, ahead, &reply->is_listed);
    }
    reply->ahead_size = count > 0 ? (uint64_t)count : 0;
}

static bool may_fail_close(const struct place *opened, const struct handle *handle) {
    return handle->reply.kind == OPENED_FILE && (handle->flags & O_ACCMODE) != O_RDONLY &&
           handle->mount->backend == &host_backend && !handle->mount->nameless &&
           handle->mount->spec->type == MOUNT_HOST &&
           file_system_may_fail_close(handle->fd, file_identity_of(&opened->status), handle->mount);
}

/* Nearly every open is followed by a stat and a read or a listing, so those come along. */
static void write_reply(const struct place *opened, struct handle *handle,
                        struct fs_open_arguments guest, bool has_new_name) {
    struct open_reply reply = {
        .is_new = has_new_name,
        .kind = handle->reply.kind,
        .device = handle->reply.device,
        .direct = handle->reply.direct,
        .subject = handle->reply.subject,
        .is_pid_file = handle->reply.kind == OPENED_FILE && is_pid_file(opened),
        .is_inherited = handle->reply.kind == OPENED_FIFO && fifo_is_inherited(opened),
        .may_fail_close = may_fail_close(opened, handle),
        .host_owner = opened->host_owner,
        .status = opened->status,
    };
    if (reply.is_pid_file) {
        reply.foreign_pid = pid_files_read_foreign(opened, handle);
    }
    read_ahead(opened, handle, guest, &reply);
    *(struct open_reply *)opened->call->guest_buffer = reply;
}

static int open_place(struct place *place, struct handle *handle, int flags, int64_t guest_mode) {
    bool creates = place->mount->writable && (flags & O_CREAT || is_temporary(flags));
    flags &= place->mount->writable ? ~0 : ~O_CREAT; /* The file exists. */
    /* The mode was checked only for a file that did not exist, which this one may yet become. */
    mode_t mode = creates ? acl_mode_to_create(place, is_temporary(flags), guest_mode) : 0;
    mode &= place->found && flags & O_CREAT ? 0777 : 07777;
    handle->reply = expected_reply(place, flags);
    if (handle->reply.kind == OPENED_DIRECTORY) {
        flags |= O_DIRECTORY;
    } else if (handle->reply.kind == OPENED_FIFO) {
        flags = O_PATH; /* The kernel's own pipe is never opened. */
        creates = false;
    }
    int error = place->mount->backend->open(place, flags, creates ? mode : 0, handle);
    if (!error) {
        handle_attach(handle, place);
    }
    return error;
}

static int check_and_open(struct place *place, struct handle *handle, int flags,
                          struct fs_open_arguments guest) {
    if (place->mount->cacheable) {
        permissions_describe(place);
    }
    if (!place->found && flags & O_CREAT) {
        hidden_settle(place, S_IFREG);
    }
    int error = (place->found ? check_existing : check_missing)(place, flags, guest.mode);
    error = error ? error : check_permission(place, flags, guest.flags & OPEN_FOR_EXECUTION);
    if (!error && is_for_writing(flags)) {
        error = pid_files_check(place, flags);
    }
    return error ? error : open_place(place, handle, flags, guest.mode);
}

/*
 * O_EXCL opens nothing that is there, and a backend follows no link, so where nothing can be denied
 * the name need not be looked up first. After any failure the usual way finds out why.
 */
static bool create_unseen(struct place *place, struct handle *handle, int flags,
                          int64_t guest_mode) {
    return flags & O_CREAT && flags & O_EXCL && !(flags & O_DIRECTORY) &&
           !(guest_mode & (S_ISUID | S_ISGID)) && !permissions_are_emulated() &&
           !place->trailing_slash && !place->node && !place->covers.of_file &&
           place->mount->backend == &host_backend && place->mount->writable &&
           !place->mount->spec->audited && !place->mount->spec->scratch &&
           (!place->start || place->length > place->start_length) &&
           open_place(place, handle, flags, guest_mode) == 0;
}

/* Makes the place that of the open file, since its name may have gone to another meanwhile. */
static int look_at_opened(struct place *place, struct handle *handle, bool is_new) {
    struct call *call = place->call;
    place->start = handle;
    place->start_length = place->length;
    place->trailing_slash = false;
    int error = is_new ? owners_note_created(place) : 0;
    if (error ||
        (!is_new && handle->mount->backend != &host_backend && !(handle->flags & O_TRUNC))) {
        return error;
    }
    place->call = NULL; /* The caller's rights have been checked. */
    error = resolve_look(place, RESOLVE_NAME);
    place->call = call;
    if (error || place->mount != handle->mount) {
        return error ? error : -ENOENT; /* It is of a hidden type. */
    }
    bool holds_data = handle->reply.kind == OPENED_FILE || handle->reply.kind == OPENED_DIRECTORY;
    return holds_data && place->found && !is_plain(place) ? -EACCES : 0;
}

long handle_fs_open(struct call *call, struct fs_open_arguments guest) {
    int flags = (int)(guest.flags & O_PATH ? guest.flags & PATH_FLAGS : guest.flags & PASSED_FLAGS);
    bool follows = !(flags & O_NOFOLLOW) && !(flags & O_CREAT && flags & O_EXCL);
    struct handle *handle = handle_vacate(guest.handle);
    struct place place;
    int error = handle ? resolve_request_unseen(call, guest.base, &place) : -EBADF;
    if (!error && !create_unseen(&place, handle, flags, guest.mode)) {
        error = resolve_look(&place, follows ? RESOLVE_FOLLOW : RESOLVE_NO_FOLLOW);
        error = error ? error : check_and_open(&place, handle, flags, guest);
    }
    if (error) {
        return error;
    }
    bool is_new = !place.found || is_temporary(flags);
    if (is_temporary(flags)) {
        place.covers = (struct covers){0}; /* They were about its directory's name. */
    }
    if ((!place.found || is_for_writing(flags)) && pid_files_claim(&place, flags) < 0) {
        error = -EBUSY;
    }
    error = error ? error : look_at_opened(&place, handle, is_new);
    if (error) {
        handle_vacate(guest.handle);
        return error;
    }
    if (is_new) {
        freshness_catch_up();
    }
    write_reply(&place, handle, guest, is_new && !is_temporary(flags));
    return 0;
}

long handle_fs_hand_in(struct call *call, struct fs_hand_in_arguments guest) {
    struct handle *handle = handle_find(guest.handle);
    if (!handle || handle->reply.kind != OPENED_FILE ||
        !(handle->reply.direct || handle->mount->backend->lend)) {
        return -EPERM;
    }
    int error = is_plugin(handle->mount) ? plugins_prepare_loan(handle) : 0;
    if (error || !call->has_doorbell) {
        return error ? error : -EAGAIN;
    }
    error = is_plugin(handle->mount) ? 0 : check_opened(call, guest.handle, handle);
    if (error) {
        return error;
    }
    int fd = handle->reply.direct ? handle->fd : handle->mount->backend->lend(handle);
    if (fd < 0) {
        return fd;
    }
    loans_note(handle_path(handle));
    call->hand_in_fd = fd;
    call->closes_hand_in = !handle->reply.direct;
    call->hand_in_survives_exec = guest.survives_exec != 0;
    return -EMFILE; /* what the guest finds if the descriptor does not arrive */
}
