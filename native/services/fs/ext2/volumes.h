/*
 * What the rest of LiteShield sees of `type: ext2`. An image is untrusted, so libext2fs first meets
 * it after the service's filter is installed. Until then its mount has `unread_backend`.
 *
 * A build without libext2fs has absent.c in place of this folder's other files.
 */
#pragma once

#include "services/fs/backend.h"

#include <stdlib.h>

/* While the host's files are in view: opens and locks each image, and checks the unclean ones. */
void volumes_open(void);

/* Before the filter: sets memory aside and starts the threads that write back. */
void volumes_prepare(void);

/* After the filter: reads the images, and gives their mounts the real backend. */
void volumes_load(void);

/* Makes stores to shared mappings durable. It may run on a worker. */
int volumes_sync_mappings(void);

/* `launcher --check-volume IMAGE [--repair]`. Exits with 0 if the image is sound afterwards. */
_Noreturn void volumes_check_main(const char *path, bool repairs);

/* During set-up it has a directory at every path. A joined sandbox keeps it, and is refused. */
extern const struct backend unread_backend;

static inline bool is_volume(const struct mount *mount) {
    return mount->spec && mount->spec->type == MOUNT_EXT2;
}

/* A device number that the host is unlikely to use. */
static inline uint32_t volume_device_minor(const struct mount *mount) {
    return 0xf0000 + (uint32_t)strtoul(mount->staged_name, NULL, 10);
}
