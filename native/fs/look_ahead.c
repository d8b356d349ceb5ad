/*
 * Describes many files of one directory in one reply, and reads the small ones of a lower layer.
 *
 * The guest's program has not asked for these yet, so nothing here is denied or reported. A file
 * that cannot be had is left out, and the guest learns why when it asks for that file alone.
 */
#include "fs/resolve.h"
#include "fs/staging.h"
#include "handlers.h"
#include "lib/confine/descriptors.h"

#include <string.h>

struct batch {
    struct handle directory; /* Its descriptor is -1 unless it is in a lower layer. */
    size_t directory_length;
    char *bytes; /* where the next file's go, in the reply */
    size_t room;
};

/* The runtime checks its users' rights in a lower layer itself, so no directory above matters. */
static bool is_in_lower_layer(const struct place *place) {
    return place->mount->backend == &host_backend && place->mount->is_private &&
           !place->mount->is_upper;
}

static bool look_at(struct batch *batch, struct place *place) {
    if (batch->directory.fd >= 0 && place->mount == batch->directory.mount) {
        place->start = &batch->directory;
        place->start_length = batch->directory_length;
    }
    return place->mount->backend == &host_backend && resolve_look(place, RESOLVE_NAME) == 0 &&
           place->found;
}

/*
 * The host may give the name to another file after the look. Opening that does not wait, a lower
 * layer has no devices, and only a regular file can be read at an offset.
 */
static bool read_whole(struct batch *batch, const struct place *place) {
    uint64_t size = place->status.size;
    if (!is_in_lower_layer(place) || !S_ISREG(place->status.mode) || size >= batch->room ||
        staging_is_host_procfs(place)) {
        return false;
    }
    struct handle file = {.mount = place->mount};
    if (host_backend.open(place, O_RDONLY, 0, &file) < 0) {
        return false;
    }
    bool is_whole = host_backend.read(&file, batch->bytes, size + 1, 0) == (long)size;
    host_backend.close(&file);
    if (is_whole) {
        batch->bytes += size;
        batch->room -= size;
    }
    return is_whole;
}

static long describe_all(struct call *call, struct fs_look_ahead_arguments guest, char *path,
                         struct batch *batch) {
    struct file_status *statuses = (struct file_status *)(call->guest_buffer + LOOK_AHEAD_OFFSET);
    size_t offset = strlen(path) + 1;
    char *name = stpcpy(path + offset - 1, "/");
    for (int64_t i = 0; i < guest.count; i++) {
        long length = call_copy_text(call, offset, name, NAME_MAX + 1);
        if (length < 0) {
            return length;
        }
        offset += (size_t)length + 1;
        struct place place;
        bool is_there = resolve_unseen(call, guest.base, path, &place) == 0 &&
                        look_at(batch, &place) && (!guest.wants_bytes || read_whole(batch, &place));
        statuses[i] = is_there ? place.status : (struct file_status){0};
    }
    return 0;
}

long handle_fs_look_ahead(struct call *call, struct fs_look_ahead_arguments guest) {
    char path[PATH_MAX + NAME_MAX + 2];
    if (call_copy_text(call, 0, path, PATH_MAX) < 0 || guest.count < 0 ||
        guest.count > MAX_LOOKED_AHEAD) {
        return -EINVAL;
    }
    size_t bytes_offset = looked_ahead_bytes_offset((size_t)guest.count);
    struct batch batch = {.directory.fd = -1,
                          .bytes = call->guest_buffer + bytes_offset,
                          .room = REQUEST_BUFFER_SIZE - bytes_offset};
    struct place directory;
    if (resolve_unseen(call, guest.base, path, &directory) == 0 && is_in_lower_layer(&directory)) {
        batch.directory.fd = host_pin(&directory);
        batch.directory.mount = directory.mount;
        batch.directory_length = directory.length;
    }
    long result = describe_all(call, guest, path, &batch);
    close_if_open(&batch.directory.fd);
    return result;
}
