/*
 * Landlock's wall around fs: it can open only what lies beneath the roots of its mounts, and change
 * only the writable ones. Rights add up along a path, so a read-only mount whose source lies inside
 * a writable one gains nothing from this.
 */
#pragma once

#include "fs/backend.h"

/* For the main thread, as soon as the mounts have their roots. */
void file_access_allow(const struct mount *mounts);

/* For each thread that no confined thread has started. It waits for the call above. */
void file_access_restrict(void);
