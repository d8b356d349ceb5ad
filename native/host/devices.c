#include "host/devices.h"

#include "host/staging.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static struct device {
    const char *name;
    unsigned major;
    unsigned minor;
    int tree;
} devices[] = {
    {"null", 1, 3, -1},   {"zero", 1, 5, -1},    {"full", 1, 7, -1},
    {"random", 1, 8, -1}, {"urandom", 1, 9, -1}, {"tty", 5, 0, -1},
};

static const struct link {
    const char *name;
    const char *target;
} links[] = {
    {"fd", "/proc/self/fd"},
    {"stdin", "/proc/self/fd/0"},
    {"stdout", "/proc/self/fd/1"},
    {"stderr", "/proc/self/fd/2"},
};

enum {
    DEVICE_COUNT = sizeof devices / sizeof *devices
};

static int copy_from_host(const struct device *device) {
    AUTO_CLOSE int directory = (int)must(open("/dev", O_PATH), "open the host's /dev");
    int tree = open_tree(directory, device->name, OPEN_TREE_CLONE);
    if (tree < 0 && errno != ENOENT) {
        must(tree, "take a device from the host's /dev");
    }
    struct stat status;
    if (tree < 0 || fstat(tree, &status) < 0 || !S_ISCHR(status.st_mode) ||
        status.st_rdev != makedev(device->major, device->minor)) {
        fail(NULL, "the host's /dev/%s is missing, or is not that device", device->name);
    }
    /* A device can still be written, but not be given another mode or owner. */
    make_mount_read_only(tree);
    return tree;
}

int device_tree_of(dev_t number) {
    for (const struct device *device = devices; device < devices + DEVICE_COUNT; device++) {
        if (number == makedev(device->major, device->minor)) {
            return copy_from_host(device);
        }
    }
    return -1;
}

void devices_open(void) {
    for (size_t i = 0; i < DEVICE_COUNT && plan_has_mount(plan, MOUNT_DEV); i++) {
        devices[i].tree = copy_from_host(&devices[i]);
    }
}

static int make_devpts(void) {
    AUTO_CLOSE int context = (int)must(fsopen("devpts", FSOPEN_CLOEXEC), "create /dev/pts");
    must(fsconfig(context, FSCONFIG_SET_STRING, "ptmxmode", "0666", 0), "create /dev/pts");
    must(fsconfig(context, FSCONFIG_SET_STRING, "mode", "0620", 0), "create /dev/pts");
    /* Pseudo-terminals come from one pool for the whole host. */
    must(fsconfig(context, FSCONFIG_SET_STRING, "max", "256", 0), "create /dev/pts");
    must(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), "create /dev/pts");
    return (int)must(fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
                     "mount /dev/pts");
}

static void add_entry(int directory, const char *name, int tree, bool is_directory) {
    must(entry_make(directory, name, is_directory), "fill /dev");
    attach_mount(tree, directory, name);
    close(tree);
}

static int stage_devices(void) {
    int directory = (int)must(open(staging_attach(scaffold_make(0755)), O_PATH), "create /dev");
    for (const struct device *device = devices; device < devices + DEVICE_COUNT; device++) {
        add_entry(directory, device->name, device->tree, false);
    }
    for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
        must(symlinkat(links[i].target, directory, links[i].name), "fill /dev");
    }
    add_entry(directory, "pts", make_devpts(), true);
    add_entry(directory, "ptmx", tree_copy(directory, "pts/ptmx"), false);
    return directory;
}

int devices_make(void) {
    static int staged = -1;
    staged = staged < 0 ? stage_devices() : staged;
    return tree_copy(staged, "");
}
