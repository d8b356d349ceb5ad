/* Stands for optional/ext2/ in the usual fs service, where no mount is a volume. */
#include "fs/volumes.h"

void volumes_open(void) {
}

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
