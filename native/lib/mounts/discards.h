/*
 * Finds out whether anything was written to the overlays and writable images that are not kept.
 *
 * The runtime says so for those that it keeps. For the kernel's, the outer init makes the tmpfs for
 * the upper layer, and holds it. Every change adds an inode there, a removal too. So it compares
 * two counts, and reads nothing that the workload wrote.
 */
#pragma once

#include "lib/plan/plan.h"

/* In the outer init, before it forks. Returns what fs attaches to, which may be -1. */
int discards_prepare(void);
void discards_attach(int list_fd);

/* Adds at most one descriptor for each of the plan's mounts, and returns the list's end. */
int *discards_list_descriptors(int *list);

/* In the process that builds the mounts: a new descriptor of the mount's tmpfs. */
int discards_open_store(const struct plan_mount *mount);

/* In the same, once it has made its own changes. It then holds no tmpfs any more. */
void discards_begin(void);

/* In the outer init, once the others have ended: tells the launcher of each that was written. */
void discards_report(void);

/* For fs, as it lets a change through. Only a mount in a scratch folder needs telling. */
void discards_note_change(const struct plan_mount *mount);
