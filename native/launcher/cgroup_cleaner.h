/*
 * Namespaces, mounts and ports end with their processes, but a cgroup stays until it is removed.
 * The cgroup cleaner waits outside the sandbox, and removes the cgroups if the launcher is killed.
 */
#pragma once

/* The launcher keeps the descriptor open, and dismisses the cleaner once the cgroups are gone. */
void cgroup_cleaner_start(void);
int cgroup_cleaner_descriptor(void);
void cgroup_cleaner_dismiss(void);
