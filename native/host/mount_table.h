/*
 * Where each of the plan's mounts ended up, once the links on its path were followed. Init writes
 * the list before the workload starts, and the broker reads it afterwards. No guest has it mapped.
 */
#pragma once

#include "lib/mounts/paths.h"
#include "lib/plan/plan.h"

/* In init. Returns what the broker attaches to. */
int mount_table_create(void);
void mount_table_attach(int fd);

void mount_table_set(const struct plan_mount *mount, const char *path);

/* NULL if the mount was skipped, or has not been made yet. */
const char *mount_location(const struct plan_mount *mount);

/* The innermost mount at or above a path without links, or NULL. */
const struct plan_mount *mount_holding(const char *path);
