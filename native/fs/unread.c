/* A volume or a plugin that this service has not read: not yet, or never, because the workload has
 * it. */
#include "fs/stored_files.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>

static int refuse(const struct place *place) {
    static bool has_explained;
    if (!has_explained) {
        char text[2 * PATH_MAX];
        (void)snprintf(
            text, sizeof text, "%s is on %s, which only the workload can use (%s)", place->path,
            place->mount->spec->type == MOUNT_EXT2 ? "an ext2 volume" : "a plugin's mount",
            place->mount->spec->origin);
        print_message("denied", text,
                      "keep what health checks and `compose exec` need on another mount");
        has_explained = true;
    }
    return -EACCES;
}

static bool leads_to_workdir(const struct place *place) {
    return strncmp(plan->workdir, place->path, place->length) == 0 &&
           (plan->workdir[place->length] == '/' || plan->workdir[place->length] == '\0');
}

static int unread_stat(const struct place *place, struct file_status *status) {
    if (place->call && !place->node && !leads_to_workdir(place)) {
        return refuse(place);
    }
    *status = (struct file_status){
        .inode = 2 + place->length - place->mount_length,
        .mode = S_IFDIR | 0111,
        .links = 2,
        .block_size = 4096,
        .device_minor = made_up_device_minor(place->mount),
    };
    return 0;
}

static long unread_read_link(const struct place *place, char *target, size_t size) {
    (void)place;
    (void)target;
    (void)size;
    return -EINVAL;
}

static int unread_access(const struct place *place, int mode) {
    return mode == X_OK ? 0 : refuse(place);
}

static int unread_stat_filesystem(const struct place *place, struct statfs *status) {
    (void)status;
    return refuse(place);
}

static int unread_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    (void)mode;
    (void)handle;
    return flags & O_PATH ? 0 : refuse(place);
}

static void unread_close(struct handle *handle) {
    (void)handle;
}

const struct backend unread_backend = {
    .stat = unread_stat,
    .read_link = unread_read_link,
    .access = unread_access,
    .stat_filesystem = unread_stat_filesystem,
    .open = unread_open,
    .close = unread_close,
};
