/*
 * Where each of the plan's mounts ended up, once the links on its path were followed. Core writes
 * the list before the workload starts, and the monitor reads it afterwards. No guest has it mapped.
 */
#pragma once

#include "lib/plan/plan.h"

void places_create(void);
void place_set(const struct plan_mount *mount, const char *path);

/* NULL if the mount was skipped, or has not been made yet. */
const char *place_of(const struct plan_mount *mount);

/* The innermost mount at or above a path without links, or NULL. */
const struct plan_mount *mount_holding(const char *path);

bool path_is_within(const char *path, const char *directory);
