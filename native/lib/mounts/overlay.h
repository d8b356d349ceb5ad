/* The host's side of overlays, whose source never changes. For set-up only. */
#pragma once

#include "lib/plan/plan.h"

/*
 * A detached mount of the kernel's overlay file system that shows the directory `real_path`. What
 * is written goes to the mount's folder of changes, or else to memory. Fails the sandbox on error.
 */
int overlay_make(const struct plan_mount *spec, const char *real_path);

/* For an overlay that the runtime keeps: a detached mount of its upper layer, or -1 if that is not
 * kept. */
int overlay_make_upper(const struct plan_mount *spec, const char *real_path);
