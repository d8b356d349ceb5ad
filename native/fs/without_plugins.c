/* Stands for optional/plugins/ in the usual fs service, where no mount has a plugin. */
#include "fs/plugins.h"

#include "handlers.h"

#include <errno.h>

void plugins_attach(const struct plugin_files files[MAX_PLUGINS]) {
    (void)files;
}

void plugins_prepare(void) {
}

void plugins_load(void) {
}

void plugins_leave_to_threads(void) {
}

bool plugins_finish(void) {
    return true;
}

long detours_dispatch(struct call *call) {
    return dispatch_fs(call);
}

void detours_note_use(int64_t handle_number) {
    (void)handle_number;
}

void detours_note_vacating(int64_t handle_number) {
    (void)handle_number;
}

int plugins_prepare_loan(const struct handle *handle) {
    (void)handle;
    return -ENODEV;
}

int plugins_sync_mappings(void) {
    return 0;
}
