/* The last step of set-up for the launcher and its forks, which share one filter of the plan's. */
#pragma once

#include <sys/types.h>

/* For the launcher and the cgroup cleaner, which may then signal only themselves and `child`. */
void confine_outsider(const char *name, pid_t child);

/* For the outer init and the plugins' parents. */
void confine_insider(const char *name);
