/* Connects to a Unix socket by its path in the root that root.h describes. No link is followed. */
#pragma once

#include "lib/mounts/builder.h"

/* For set-up without namespaces. The entries' trees stay open, and stand for that root. */
void local_sockets_keep_beneath(const struct root_entry *open_entries, size_t count);

/* As connect. */
int local_socket_connect(int fd, const char *path);
