#include "fs/file_systems.h"

#include "fs/turns.h"
#include "lib/service/service.h"
#include "operations.h"

#include <linux/magic.h>

enum {
    KNOWN_DEVICE_COUNT = 61,
    ZFS_MAGIC = 0x2fc12fc1,
};

enum nature {
    NATURE_UNKNOWN,
    NATURE_LOCAL,
    NATURE_STACKED, /* Its names are local, and its files are those of another file system. */
    NATURE_OTHER,
};

/* Our mounts hold their file systems, so the number of a source's device is never reused. */
static struct known_device {
    uint64_t device;
    enum nature nature;
} known_devices[KNOWN_DEVICE_COUNT];

static bool filter_has_fstatfs(void) {
    return plan->operations >> OPERATION_FS_WATCH_NAMES & 1 ||
           plan->operations >> OPERATION_FS_STAT_FILESYSTEM & 1;
}

static enum nature ask_for_nature(int fd, const struct mount *mount) {
    WAIT_FOR(mount->is_remote ? mount : NULL);
    struct statfs status;
    if (!filter_has_fstatfs() || fstatfs(fd, &status) < 0) {
        return NATURE_UNKNOWN;
    }
    switch ((uint32_t)status.f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case ZFS_MAGIC:
    case TMPFS_MAGIC:
    case SQUASHFS_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
        return NATURE_LOCAL;
    case OVERLAYFS_SUPER_MAGIC:
        return NATURE_STACKED;
    default:
        return NATURE_OTHER;
    }
}

static enum nature nature_of(int fd, uint64_t device, const struct mount *mount) {
    struct known_device *known = &known_devices[device % KNOWN_DEVICE_COUNT];
    if (known->nature == NATURE_UNKNOWN || known->device != device) {
        enum nature nature = ask_for_nature(fd, mount);
        *known = (struct known_device){device, nature};
    }
    return known->nature;
}

bool file_system_is_local(int fd, struct file_identity file, const struct mount *mount) {
    enum nature nature = nature_of(fd, file.device, mount);
    return nature == NATURE_LOCAL || nature == NATURE_STACKED;
}

bool file_system_may_fail_close(int fd, struct file_identity file, const struct mount *mount) {
    return nature_of(fd, file.device, mount) != NATURE_LOCAL;
}
