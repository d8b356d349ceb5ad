/* Stands for optional/ext2/ in the usual fs service, and everywhere in a build without libext2fs.
 */
#include "fs/volumes.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

static _Noreturn void refuse(const char *what) {
    fail("install libext2fs-dev and e2fsprogs (Debian's names), and then LiteShield again with "
         "`pip install --force-reinstall --no-cache-dir`",
         "cannot use the volume %s: this LiteShield was built without libext2fs", what);
}

void volumes_open(void) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].type == MOUNT_EXT2) {
            refuse(plan->mounts[i].data);
        }
    }
}

void volumes_check_main(const char *path, bool repairs) {
    (void)repairs;
    refuse(path);
}

/* After volumes_open, these have no volume to act on. */

void volumes_prepare(void) {
}

void volumes_load(void) {
}

bool volumes_close(void) {
    return true;
}

int volumes_sync_mappings(void) {
    return 0;
}
