/* The kernel's overlay file system, over a source that never changes. For set-up only. */
#pragma once

#include "lib/plan/plan.h"

/*
 * A detached, writable mount that shows the directory `real_path`. What is written goes to the
 * mount's folder of changes, or else to memory. Fails the sandbox on error.
 */
int overlay_make(const struct plan_mount *spec, const char *real_path);
