/* What can be relied on for an open host file, by the type of its file system. */
#pragma once

#include "fs/backend.h"

/* Whether every change to its names passes through this kernel. It may give up the lock. */
bool file_system_is_local(int fd, struct file_identity file, const struct mount *mount);

/* Whether it may report a failed write only as a descriptor is closed. The same goes for this. */
bool file_system_may_fail_close(int fd, struct file_identity file, const struct mount *mount);
