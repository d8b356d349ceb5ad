#include "fs/listing.h"

#include "fs/handles.h"
#include "fs/hidden.h"
#include "fs/resolve.h"
#include "fs/tree.h"
#include "handlers.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

/*
 * Positions among the mounts. A backend's positions may be any positive number, such as ext4's
 * hashes, so these use a range that one is very unlikely to hit.
 */
static const int64_t first_mount_position = 0x7f5a3c9600000000;

static bool append(struct listing *listing, const char *name, uint64_t inode, uint8_t type,
                   int64_t next) {
    size_t name_size = strlen(name) + 1;
    size_t length = (offsetof(struct directory_record, name) + name_size + 7) & ~(size_t)7;
    if (length > listing->capacity - listing->used) {
        listing->overflowed = true;
        return false;
    }
    struct directory_record *record = memset(listing->records + listing->used, 0, length);
    record->inode = inode;
    record->next = next;
    record->length = (uint16_t)length;
    record->type = type;
    memcpy(record->name, name, name_size);
    listing->used += length;
    listing->position = next;
    return true;
}

bool listing_add(struct listing *listing, const char *name, uint64_t inode, uint8_t type,
                 int64_t next) {
    const struct node *child = listing->node ? node_child(listing->node, name, strlen(name)) : NULL;
    if ((child && child->mount) || (listing->shows && !listing->shows(listing, name))) {
        return true;
    }
    if (listing->progress && hidden_has_name(listing->progress, name, DTTOIF(type))) {
        return true;
    }
    return append(listing, name, inode, type, next);
}

static void list_mounts(struct call *call, int64_t guest_handle, int64_t position,
                        struct listing *listing) {
    int64_t next = first_mount_position;
    for (const struct node *child = listing->node->children; child; child = child->sibling) {
        struct place place;
        char path[NAME_MAX + 2];
        (void)snprintf(path, sizeof path, "/%s", child->name);
        if (++next > position && child->mount &&
            resolve(call, guest_handle, path, RESOLVE_NAME, &place) == 0 && place.found &&
            !append(listing, child->name, place.status.inode, IFTODT(place.status.mode), next)) {
            return;
        }
    }
}

/* A reader asks until it gets nothing. That last request can usually be saved. */
static bool list_rest(struct handle *handle, struct listing *listing) {
    struct listing rest = *listing;
    rest.records += listing->used;
    rest.capacity -= listing->used;
    rest.used = 0;
    bool ended = rest.capacity >= PATH_MAX &&
                 handle->mount->backend->list(handle, listing->position, &rest) == 0 &&
                 rest.used == 0 && !rest.overflowed;
    listing->used += rest.used;
    return ended;
}

long listing_read(struct call *call, int64_t guest_handle, int64_t position, struct span records,
                  bool *is_all) {
    struct handle *handle = handle_find(guest_handle);
    if (!handle || handle->reply.kind != OPENED_DIRECTORY) {
        return handle ? -ENOTDIR : -EBADF;
    }
    struct place place;
    int error = resolve_unseen(call, guest_handle, "", &place);
    if (error || hidden_settle(&place, S_IFDIR) || place.mount->backend == &hidden_backend) {
        return error ? error : -ENOENT; /* The host has moved it to a hidden name. */
    }
    call->only_mount = NULL; /* It is past the check, and the mounts inside are looked at. */
    struct listing listing = {
        .node = place.node,
        .path_in_mount = place.path + place.mount_length,
        .records = records.bytes,
        .capacity = records.size,
    };
    if (place.mount->progress && !place.mount->is_upper) {
        listing.progress = &place.progress;
    }

    bool among_mounts = place.node && position >> 32 == first_mount_position >> 32;
    error = among_mounts ? 0 : handle->mount->backend->list(handle, position, &listing);
    if (!error && listing.used == 0 && !listing.overflowed && place.node) {
        list_mounts(call, guest_handle, among_mounts ? position : 0, &listing);
    }
    *is_all = listing.used > 0 && handle->mount->backend == &host_backend && !place.node &&
              list_rest(handle, &listing);
    if (listing.used > 0) {
        return (long)listing.used;
    }
    return listing.overflowed ? -EINVAL : error;
}

long handle_fs_list(struct call *call, struct fs_list_arguments guest) {
    if (guest.size < 0 || guest.size > REQUEST_BUFFER_SIZE || guest.position < 0) {
        return -EINVAL;
    }
    bool is_all = false;
    struct span records = {call->guest_buffer, (size_t)guest.size};
    long result = listing_read(call, guest.handle, guest.position, records, &is_all);
    call->detail = is_all ? FS_DETAIL_LISTED : 0;
    return result;
}
