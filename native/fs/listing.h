/* Directory listings: the backend's entries, and then the mounts inside the directory. */
#pragma once

#include "fs/backend.h"

/* Fills `records` from `position` on, and returns their size. Sets `*is_all` if none follow. */
long listing_read(struct call *call, int64_t guest_handle, int64_t position, struct span records,
                  bool *is_all);
