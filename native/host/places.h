/*
 * Where each of the plan's mounts ended up, once the links on its path were followed. Core writes
 * the list before the workload starts, and the monitor reads it afterwards. No guest has it mapped.
 */
#pragma once

#include "lib/mounts/paths.h"
#include "lib/plan/plan.h"

/* In the supervisor. Returns what the monitor attaches to. */
int places_create(void);
void places_attach(int fd);

void place_set(const struct plan_mount *mount, const char *path);

/* NULL if the mount was skipped, or has not been made yet. */
const char *place_of(const struct plan_mount *mount);

/* The innermost mount at or above a path without links, or NULL. */
const struct plan_mount *mount_holding(const char *path);
