#include "host/init/devices.h"

#include "host/init/staging.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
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

/* Pseudo-terminals come from one pool for the whole host, so a sandbox gets only some. */
static int make_devpts(void) {
    static const char *const options[] = {"ptmxmode", "0666", "mode", "0620", "max", "256", NULL};
    return make_file_system("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
}

static int stage_devices(void) {
    int directory = (int)must(open(staging_attach(scaffold_make(0755)), O_PATH), "create /dev");
    for (const struct device *device = devices; device < devices + DEVICE_COUNT; device++) {
        attach_at_new_name(device->tree, directory, device->name);
    }
    for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
        must(symlinkat(links[i].target, directory, links[i].name), "fill /dev");
    }
    attach_at_new_name(make_devpts(), directory, "pts");
    attach_at_new_name(tree_copy(directory, "pts/ptmx"), directory, "ptmx");
    return directory;
}

int devices_make(void) {
    static int staged = -1;
    staged = staged < 0 ? stage_devices() : staged;
    return tree_copy(staged, "");
}
