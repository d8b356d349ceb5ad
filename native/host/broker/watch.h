/*
 * Names what the mounts are about to refuse a call, or would refuse it outside an audit. This only
 * reports: the kernel decides afterwards, on its own reading of the path.
 */
#pragma once

#include <linux/seccomp.h>

void watch_paths(const struct seccomp_notif *call);
