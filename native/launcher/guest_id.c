#include "launcher/guest_id.h"

#include "lib/confine/guest_user.h"
#include "lib/confine/privileges.h"

#include <linux/capability.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FIRST_UNUSED_ID = 0x70000000, /* just above the ranges that systemd and useradd give out */
    NOBODY = 65534,
};

static bool is_in_map(const char *path, uint32_t id) {
    FILE *map = fopen(path, "re");
    if (!map) {
        return true; /* This kernel has no user namespaces, and so every ID. */
    }
    bool is_found = false;
    char first[16];
    char count[16];
    while (!is_found && fscanf(map, "%15s %*s %15s", first, count) == 2) {
        uint64_t start = strtoull(first, NULL, 10);
        is_found = id >= start && id - start < strtoull(count, NULL, 10);
    }
    (void)fclose(map);
    return is_found;
}

static bool exists(uint32_t id) {
    return is_in_map("/proc/self/uid_map", id) && is_in_map("/proc/self/gid_map", id);
}

void guest_id_choose(uint32_t seed) {
    const uint64_t needed = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_KILL;
    if (geteuid() != 0 || (held_capabilities() & needed) != needed) {
        return;
    }
    if (exists(FIRST_UNUSED_ID + seed)) {
        guest_host_id = FIRST_UNUSED_ID + seed;
    } else if (exists(NOBODY)) {
        guest_host_id = NOBODY;
    }
}
