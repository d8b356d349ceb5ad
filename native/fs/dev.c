/* /dev. No host device is involved: the runtime serves the reads and writes of those listed here.
 */
#include "fs/backend.h"

#include "fs/fs.h"
#include "fs/staging.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct entry {
    const char *name;
    mode_t mode;
    enum device device;
    uint32_t major;
    uint32_t minor;
    const char *target;
} entries[] = {
    {".", S_IFDIR | 0755, 0, 0, 0, NULL},
    {"..", S_IFDIR | 0755, 0, 0, 0, NULL},
    {"null", S_IFCHR | 0666, DEVICE_NULL, 1, 3, NULL},
    {"zero", S_IFCHR | 0666, DEVICE_ZERO, 1, 5, NULL},
    {"full", S_IFCHR | 0666, DEVICE_FULL, 1, 7, NULL},
    {"random", S_IFCHR | 0666, DEVICE_RANDOM, 1, 8, NULL},
    {"urandom", S_IFCHR | 0666, DEVICE_RANDOM, 1, 9, NULL},
    {"tty", S_IFCHR | 0666, DEVICE_TERMINAL, 5, 0, NULL},
    {"ptmx", S_IFCHR | 0666, DEVICE_TERMINAL_MASTER, 5, 2, NULL},
    {"pts", S_IFDIR | 0755, 0, 0, 0, NULL},
    {"fd", S_IFLNK | 0777, 0, 0, 0, "/proc/self/fd"},
    {"stdin", S_IFLNK | 0777, 0, 0, 0, "/proc/self/fd/0"},
    {"stdout", S_IFLNK | 0777, 0, 0, 0, "/proc/self/fd/1"},
    {"stderr", S_IFLNK | 0777, 0, 0, 0, "/proc/self/fd/2"},
};

enum {
    ENTRY_COUNT = sizeof entries / sizeof *entries,
    NUMBER_SIZE = 16,
};

static const char terminals[] = "/pts";

static bool is_in_use(uint32_t terminal) {
    return terminal < MAX_TERMINALS &&
           atomic_load(&shared->terminals[terminal / 64]) & bit_of(terminal);
}

static void spell_terminal(char name[NUMBER_SIZE], uint32_t terminal) {
    (void)snprintf(name, NUMBER_SIZE, "%u", terminal);
}

/* Returns whether the place is below /dev/pts, and stores its number or why it has none. */
static bool find_terminal(const struct place *place, int *terminal) {
    const char *path = place->path + place->mount_length;
    if (strncmp(path, terminals, strlen(terminals)) != 0 || path[strlen(terminals)] != '/') {
        return false;
    }
    const char *name = path + strlen(terminals) + 1;
    uint32_t number = (uint32_t)strtoul(name, NULL, 10);
    char spelling[NUMBER_SIZE];
    spell_terminal(spelling, number);
    *terminal = is_in_use(number) && strcmp(name, spelling) == 0 ? (int)number : -ENOENT;
    return true;
}

static int find(const struct place *place, const struct entry **found) {
    const char *name =
        place->length > place->mount_length ? place->path + place->mount_length + 1 : ".";
    size_t length = strcspn(name, "/");
    for (const struct entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if (strncmp(entry->name, name, length) != 0 || entry->name[length] != '\0') {
            continue;
        }
        if (name[length]) {
            return entry->target ? -ELOOP : -ENOTDIR;
        }
        *found = entry;
        return 0;
    }
    return -ENOENT;
}

static struct terminal_entry guest_entry(int terminal) {
    return shared->terminal_entries[(uint32_t)terminal % MAX_TERMINALS];
}

static void dev_name_owner(const struct place *place, struct file_status *status) {
    int terminal;
    if (find_terminal(place, &terminal)) {
        status->uid = guest_entry(terminal).owner.uid;
        status->gid = guest_entry(terminal).owner.gid;
    }
}

static int dev_stat(const struct place *place, struct file_status *status) {
    int terminal;
    if (find_terminal(place, &terminal)) {
        *status = terminal_status((uint32_t)terminal, guest_entry(terminal).owner,
                                  guest_entry(terminal).mode);
        return terminal < 0 ? terminal : 0;
    }
    const struct entry *entry;
    int error = find(place, &entry);
    if (!error) {
        *status = (struct file_status){
            .inode = (uint64_t)(entry - entries) + 1,
            .size = entry->target ? strlen(entry->target) : 0,
            .mode = entry->mode,
            .links = 1,
            .block_size = 4096,
            .device_minor = DEVTMPFS_MINOR,
            .special_major = entry->major,
            .special_minor = entry->minor,
        };
    }
    return error;
}

static long dev_read_link(const struct place *place, char *target, size_t size) {
    const struct entry *entry;
    int error = find(place, &entry);
    if (error || !entry->target) {
        return error ? error : -EINVAL;
    }
    return stpncpy(target, entry->target, size) - target;
}

static int dev_access(const struct place *place, int mode) {
    return mode & X_OK && S_ISCHR(place->status.mode) ? -EACCES : 0;
}

static int dev_stat_filesystem(const struct place *place, struct statfs *status) {
    (void)place;
    return fstatfs(staging_root(), status) < 0 ? -errno : 0;
}

static int dev_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    (void)mode;
    int terminal;
    if (find_terminal(place, &terminal)) {
        if (!(flags & O_PATH)) {
            handle->reply = (struct opened){.kind = OPENED_DEVICE,
                                            .device = DEVICE_TERMINAL_SLAVE,
                                            .terminal = (uint32_t)terminal};
        }
        return terminal < 0 ? terminal : 0;
    }
    const struct entry *entry;
    int error = find(place, &entry);
    if (!error && S_ISCHR(entry->mode) && !(flags & O_PATH)) {
        handle->reply = (struct opened){.kind = OPENED_DEVICE, .device = entry->device};
    }
    return error;
}

static void dev_close(struct handle *handle) {
    (void)handle;
}

static void list_terminals(uint64_t position, struct listing *listing) {
    for (; position < 2 + MAX_TERMINALS; position++) {
        uint32_t terminal = (uint32_t)position - 2;
        char name[NUMBER_SIZE];
        spell_terminal(name, terminal);
        bool is_dots = position < 2;
        if ((is_dots || is_in_use(terminal)) &&
            !listing_add(listing, is_dots ? entries[position].name : name, position + 1,
                         is_dots ? DT_DIR : DT_CHR, (int64_t)position + 1)) {
            return;
        }
    }
}

static int dev_list(struct handle *handle, int64_t position, struct listing *listing) {
    (void)handle;
    if (strcmp(listing->path_in_mount, terminals) == 0) {
        list_terminals((uint64_t)position, listing);
        return 0;
    }
    for (uint64_t i = (uint64_t)position; i < ENTRY_COUNT; i++) {
        if (!listing_add(listing, entries[i].name, i + 1, IFTODT(entries[i].mode),
                         (int64_t)i + 1)) {
            break;
        }
    }
    return 0;
}

const struct backend dev_backend = {
    .stat = dev_stat,
    .read_link = dev_read_link,
    .access = dev_access,
    .stat_filesystem = dev_stat_filesystem,
    .open = dev_open,
    .close = dev_close,
    .list = dev_list,
    .name_owner = dev_name_owner,
};
