/*
 * An overlay with `hide` patterns asks fs about the names that it makes or misses, so that the
 * workload gets the errors and the messages of a host mount. Fs alone keeps hidden files from it.
 *
 * These do nothing on any other mount. The first two are for attempts.
 */
#pragma once

#include "tree/private/lookup.h"

/* 0 if a file of this type may get the name. `open_flags` is -1 for any call but an open. */
long hiding_check_new_name(const struct found *found, mode_t type, int open_flags);

/* 0 if the file at `from` may move to `to`. */
long hiding_check_move(const struct found *from, const struct found *to);

/* After a transaction: an open has found nothing. The user is told if the path is hidden. */
void hiding_note_missing(const struct walk *walk, int open_flags);
