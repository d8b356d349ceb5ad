/* How the host resolves names. The launcher reads it, because net has no files. */
#pragma once

#include "lib/plan/plan.h"

#include <stddef.h>

struct host_entry {
    const char *name;
    struct address address;
};

struct host_names {
    struct address servers[MAX_NAME_SERVERS]; /* from /etc/resolv.conf; there is at least one */
    size_t server_count;
    struct host_entry *entries; /* from /etc/hosts */
    size_t entry_count;
};

void host_names_read(struct host_names *names);
