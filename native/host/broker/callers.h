/*
 * What the broker can learn about the thread that waits in a notification. The broker's root is
 * the procfs of its own PID namespace. All of it is for reports alone, since it can be raced.
 */
#pragma once

#include "lib/service/report.h"

#include <limits.h>
#include <linux/seccomp.h>

void callers_setup(int seccomp_listener, int procfs);

/* Sends a report in the caller's name, and gives the launcher a moment to print it. */
void caller_report(const struct seccomp_notif *call, struct report_details details);

/* Opens `name` in the thread's directory of procfs. Returns -1 if it cannot. */
int caller_open(const struct seccomp_notif *call, const char *name, int flags);

/* Returns how many bytes could be read. */
size_t caller_read(const struct seccomp_notif *call, uint64_t guest_address, void *bytes,
                   size_t size);
