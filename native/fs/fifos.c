/*
 * A FIFO connects guests only: the kernel's own pipe is never opened. One that a process of the
 * host made is refused, since the guest would wait for that process in vain. Whether a FIFO is in
 * use cannot be found out without waking its user, so those that a sandbox makes on a host mount
 * are marked for later runs. The mark is the sticky bit, which means nothing on a FIFO and which
 * the guest does not see. FIFOs can have no user attributes.
 */
#include "fs/special_files.h"

enum {
    MAX_NEW_FIFOS = 4096
};

static struct file_identity new_fifos[MAX_NEW_FIFOS];
static size_t new_fifo_count;

static bool takes_mark(const struct place *place, mode_t type) {
    return S_ISFIFO(type) && place->mount->spec && place->mount->spec->type == MOUNT_HOST;
}

mode_t fifo_mode_to_create(const struct place *place, mode_t mode) {
    return takes_mark(place, mode) ? mode | S_ISVTX : mode;
}

mode_t fifo_mode_to_set(const struct place *place, mode_t mode) {
    if (!takes_mark(place, place->status.mode)) {
        return mode;
    }
    return place->is_marked_fifo ? mode | S_ISVTX : mode & ~(mode_t)S_ISVTX;
}

void fifo_take_mark(struct place *place) {
    place->is_marked_fifo = takes_mark(place, place->status.mode) && place->status.mode & S_ISVTX;
    if (place->is_marked_fifo) {
        place->status.mode &= ~(mode_t)S_ISVTX;
    }
}

void fifo_note_created(const struct place *place) {
    new_fifos[new_fifo_count++ % MAX_NEW_FIFOS] = file_identity_of(&place->status);
}

bool fifo_is_inherited(const struct place *place) {
    for (size_t i = 0; i < new_fifo_count && i < MAX_NEW_FIFOS; i++) {
        if (same_file(new_fifos[i], file_identity_of(&place->status))) {
            return false;
        }
    }
    return place->mount->spec->type == MOUNT_HOST || mount_is_layered(place->mount->spec);
}

/* An overlay's FIFO is a copy, like its other files. */
bool fifo_is_for_guests(const struct place *place) {
    if (!S_ISFIFO(place->status.mode) || !place->mount->spec) {
        return false;
    }
    return place->mount->spec->type != MOUNT_HOST || place->is_marked_fifo ||
           !fifo_is_inherited(place);
}
