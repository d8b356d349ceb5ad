/* /sys: the entries of lib/mounts/sysfs.h, and two that say how much memory is in use right now. */
#include "fs/sys.h"

#include "fs/machine.h"
#include "fs/owners.h"
#include "fs/staging.h"
#include "fs/stored_files.h"
#include "lib/confine/fail.h"
#include "lib/mounts/paths.h"
#include "lib/mounts/sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 4096,
    DOT_COUNT = 2,
    COUNTERS_SIZE = 256,
};

static const char usage_path[] = SYSFS_CGROUP "/memory.current";
static const char statistics_path[] = SYSFS_CGROUP "/memory.stat";

static struct sysfs tree;

static void add_counter(const char *path) {
    tree.entries = must_grow(tree.entries, tree.count, sizeof *tree.entries);
    tree.entries[tree.count++] = (struct sysfs_entry){path, ""};
}

void sys_prepare(void) {
    if (!plan_has_mount(plan, MOUNT_SYS)) {
        return;
    }
    tree = sysfs_describe();
    if (machine_counts_memory()) {
        add_counter(usage_path);
        add_counter(statistics_path);
    }
}

/* Returns the entry's index, or -errno. */
static long find(const struct place *place) {
    const char *path = place->path + place->mount_length;
    for (size_t i = 0; i < tree.count; i++) {
        if (strcmp(tree.entries[i].path, path) == 0) {
            return (long)i;
        }
        if (tree.entries[i].text && path_is_within(path, tree.entries[i].path)) {
            return -ENOTDIR;
        }
    }
    return -ENOENT;
}

static int sys_stat(const struct place *place, struct file_status *status) {
    long index = find(place);
    if (index < 0) {
        return (int)index;
    }
    bool is_file = tree.entries[index].text != NULL;
    struct file_time start = {.seconds = staging_start_time()};
    *status = (struct file_status){
        .inode = (uint64_t)index + 1,
        .mode = is_file ? S_IFREG | 0444 : S_IFDIR | 0555,
        .links = 1,
        .uid = own_uid,
        .gid = own_gid,
        .block_size = BLOCK_SIZE,
        .device_minor = made_up_device_minor(place->mount),
        .accessed = start,
        .modified = start,
        .changed = start,
    };
    return 0;
}

static long sys_read_link(const struct place *place, char *target, size_t size) {
    (void)target;
    (void)size;
    long index = find(place);
    return index < 0 ? index : -EINVAL;
}

static int sys_access(const struct place *place, int mode) {
    long index = find(place);
    if (index < 0) {
        return (int)index;
    }
    return mode & X_OK && tree.entries[index].text ? -EACCES : 0;
}

/* Libraries tell the version of cgroups by this type. */
static int sys_stat_filesystem(const struct place *place, struct statfs *status) {
    bool is_cgroup = path_is_within(place->path + place->mount_length, SYSFS_CGROUP);
    int error = made_up_backend.stat_filesystem(place, status);
    status->f_type = is_cgroup ? CGROUP2_SUPER_MAGIC : SYSFS_MAGIC;
    return error;
}

static int sys_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    (void)mode;
    long index = find(place);
    if (index < 0) {
        return (int)index;
    }
    handle->flags = flags;
    handle->subject = (uint32_t)index;
    handle->variant = 0; /* the length of the text that was read last */
    return 0;
}

static void sys_close(struct handle *handle) {
    (void)handle;
}

/* NULL unless the entry is directly in the folder. */
static const char *name_in(const char *folder, const struct sysfs_entry *entry) {
    const char *slash = strrchr(entry->path, '/');
    size_t length = strlen(folder);
    bool is_child = slash == entry->path + length && strncmp(entry->path, folder, length) == 0;
    return is_child ? slash + 1 : NULL;
}

static int sys_list(struct handle *handle, int64_t position, struct listing *listing) {
    for (; position < DOT_COUNT; position++) {
        if (!listing_add(listing, position ? ".." : ".", handle->subject + 1, DT_DIR,
                         position + 1)) {
            return 0;
        }
    }
    for (uint64_t i = (uint64_t)position - DOT_COUNT; i < tree.count; i++) {
        const char *name = name_in(tree.entries[handle->subject].path, &tree.entries[i]);
        uint8_t type = tree.entries[i].text ? DT_REG : DT_DIR;
        if (name && !listing_add(listing, name, i + 1, type, (int64_t)i + DOT_COUNT + 1)) {
            break;
        }
    }
    return 0;
}

static const char *text_of(const struct sysfs_entry *entry, char counters[COUNTERS_SIZE]) {
    if (entry->path != usage_path && entry->path != statistics_path) {
        return entry->text;
    }
    struct memory_use use = machine_measure_memory();
    if (entry->path == usage_path) {
        (void)snprintf(counters, COUNTERS_SIZE, "%" PRIu64 "\n", use.charged);
    } else {
        (void)snprintf(counters, COUNTERS_SIZE,
                       "anon %" PRIu64 "\nfile %" PRIu64 "\nshmem %" PRIu64
                       "\ninactive_file %" PRIu64 "\nactive_file %" PRIu64 "\n",
                       use.anonymous, use.files, use.shared, use.inactive_files, use.active_files);
    }
    return counters;
}

/* A counter may gain a digit. Whoever has read to the end must not find more after that. */
static long sys_read(struct handle *handle, void *bytes, size_t size, int64_t offset) {
    if (offset > 0 && offset == handle->variant) {
        return 0;
    }
    char counters[COUNTERS_SIZE];
    const char *text = text_of(&tree.entries[handle->subject], counters);
    handle->variant = (int)strlen(text);
    return read_text((struct span){(char *)text, strlen(text)}, bytes, size, offset);
}

const struct backend sys_backend = {
    .stat = sys_stat,
    .read_link = sys_read_link,
    .access = sys_access,
    .stat_filesystem = sys_stat_filesystem,
    .open = sys_open,
    .close = sys_close,
    .list = sys_list,
    .read = sys_read,
};
