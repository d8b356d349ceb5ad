#include "lib/network/local_sockets.h"

#include "lib/confine/descriptors.h"
#include "lib/mounts/paths.h"
#include "lib/mounts/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static const struct root_entry *entries;
static size_t entry_count;

void local_sockets_keep_beneath(const struct root_entry *open_entries, size_t count) {
    entries = open_entries;
    entry_count = count;
}

static const struct root_entry *entry_of(const char *path) {
    for (size_t i = 0; i < entry_count; i++) {
        if (entries[i].tree >= 0 && path_is_within(path, entries[i].name)) {
            return &entries[i];
        }
    }
    return NULL;
}

/* connect would follow links, so it gets the socket as a descriptor that was opened without. */
static int connect_beneath(int fd, const struct root_entry *entry, const char *below) {
    AUTO_CLOSE int opened = *below ? open_restricted(entry->tree, below + 1, O_PATH,
                                                     RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)
                                   : -1;
    if (*below && opened < 0) {
        return -1;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d",
                   *below ? opened : entry->tree);
    return connect(fd, (struct sockaddr *)&address, sizeof address);
}

int local_socket_connect(int fd, const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    if (!entries) {
        memcpy(address.sun_path, path, strlen(path));
        return connect(fd, (struct sockaddr *)&address, sizeof address);
    }
    const struct root_entry *entry = entry_of(path);
    errno = ENOENT;
    return entry ? connect_beneath(fd, entry, path + strlen(entry->name)) : -1;
}
