#include "tree/file_systems.h"

#include "tree/mounts.h"
#include "tree/paths.h"

/* By the names that fs gives them in /proc/mounts. */
static const struct file_system {
    const char *name;
    bool is_on_device;
} file_systems[] = {
    {"rootfs", false},  {"sysfs", false},    {"tmpfs", false},   {"proc", false},
    {"cgroup2", false}, {"devtmpfs", false}, {"overlay", false}, {"host", false},
    {"image", false},   {"plugin", false},   {"ext2", true},
};

enum {
    FILE_SYSTEM_COUNT = sizeof file_systems / sizeof *file_systems
};

enum {
    INDEX_OF_NAME = 1,
    NAME_AT_INDEX = 2,
    COUNT_OF_TYPES = 3,
};

void file_systems_describe(struct text *text) {
    for (size_t i = 0; i < FILE_SYSTEM_COUNT; i++) {
        text_add(text, file_systems[i].is_on_device ? "\t" : "nodev\t");
        text_add(text, file_systems[i].name);
        text_add(text, "\n");
    }
}

static long find_index(guest_ptr text) {
    char name[NAME_MAX + 1] = "";
    long length = guarded_copy_text(name, text, NAME_MAX);
    for (long i = 0; length >= 0 && i < FILE_SYSTEM_COUNT; i++) {
        if (text_equals(name, file_systems[i].name)) {
            return i;
        }
    }
    return length < 0 ? length : -EINVAL;
}

long sys_sysfs(int option, uintptr_t argument, guest_ptr buffer) {
    if (option == INDEX_OF_NAME) {
        return find_index(argument);
    }
    if (option == NAME_AT_INDEX && (uint32_t)argument < FILE_SYSTEM_COUNT) {
        const char *name = file_systems[(uint32_t)argument].name;
        return copy_out(buffer, name, strlen(name) + 1);
    }
    return option == COUNT_OF_TYPES ? FILE_SYSTEM_COUNT : -EINVAL;
}

/* ---- ustat ---- */

struct free_room {
    int32_t blocks;
    uint64_t inodes;
    char unused_names[16];
};

static long stat_if_on(const struct tree_entry *mount, uint32_t device, struct statfs *answer) {
    DECLARE_PATH(path);
    struct file_status status;
    const char *text = mount->path_length ? tree_path(mount) : "/";
    if (mount->kind == TREE_PASSAGE || mount->kind == TREE_HIDDEN ||
        path_take(&path, AT_FDCWD, (guest_ptr)text, 0) < 0 ||
        path_status(&path, AT_SYMLINK_NOFOLLOW, &status) < 0 || S_ISLNK(status.mode) ||
        encode_device(status.device_major, status.device_minor) != device) {
        return -EINVAL;
    }
    return path_stat_filesystem(&path, answer);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's longest path
static long stat_device(const struct tree_entry *entry, uint32_t device, struct statfs *answer) {
    long result = stat_if_on(entry, device, answer);
    for (uint32_t index = entry->first_child; index && result == -EINVAL;
         index = tree_at(index)->sibling) {
        result = stat_device(tree_at(index), device, answer);
    }
    return result;
}

long sys_ustat(uint32_t device, guest_ptr buffer) {
    struct statfs status = {0};
    long result = stat_device(tree_at(ROOT_TREE_ENTRY), device, &status);
    struct free_room room;
    memset(&room, 0, sizeof room);
    room.blocks = (int32_t)status.f_bfree;
    room.inodes = status.f_ffree;
    return result < 0 ? result : copy_out(buffer, &room, sizeof room);
}
