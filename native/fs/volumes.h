/*
 * What the fs service sees of `type: ext2`. An image is untrusted, so libext2fs first meets
 * it after the service's filter is installed. Until then its mount has `unread_backend`.
 *
 * optional/ext2/ defines these for a policy with such a mount, and without_volumes.c for any other.
 */
#pragma once

#include "fs/stored_files.h"

/* While the host's files are in view: opens and locks each image, and checks the unclean ones. */
void volumes_open(void);

/* Before the filter: sets memory aside and starts the threads that write back. */
void volumes_prepare(void);

/* After the filter: reads the images, and gives their mounts the real backend. */
void volumes_load(void);

/* Makes stores to shared mappings durable. It needs no lock. */
int volumes_sync_mappings(void);

/* As the service ends. No request is served afterwards. Says whether all was written. */
bool volumes_close(void);

static inline bool is_volume(const struct mount *mount) {
    return mount->spec && mount->spec->type == MOUNT_EXT2;
}
