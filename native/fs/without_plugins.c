/* Stands for optional/plugins/ in the usual fs service, where no mount has a plugin. */
#include "fs/plugins.h"

#include <errno.h>

void plugins_attach(const struct plugin_files files[MAX_PLUGINS]) {
    (void)files;
}

void plugins_prepare(void) {
}

void plugins_load(void) {
}

bool plugins_finish(void) {
    return true;
}

void plugins_claim(const struct mount *mount) {
    (void)mount;
}

void plugins_release(void) {
}

int plugins_prepare_loan(const struct handle *handle) {
    (void)handle;
    return -ENODEV;
}

int plugins_sync_mappings(void) {
    return 0;
}
