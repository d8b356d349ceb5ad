/*
 * What the rest of the fs service sees of `type: plugin`.
 *
 * The main thread never waits for a plugin. A request that turns out to need one is broken off,
 * before it has changed anything, and starts again on that plugin's own thread: a detour. All these
 * threads run under the lock of revisions.h, and give it up only while a plugin has the turn.
 *
 * optional/plugins/ defines these for a policy with such a mount, and without_plugins.c for any
 * other.
 */
#pragma once

#include "fs/backend.h"
#include "lib/service/service.h"

static inline bool is_plugin(const struct mount *mount) {
    return mount->spec && mount->spec->type == MOUNT_PLUGIN;
}

/* As the program begins: maps what joins it to each plugin. */
void plugins_attach(const struct plugin_files files[MAX_PLUGINS]);

/* Before the filter: starts the threads. */
void plugins_prepare(void);

/* After it, with the lock held: waits for each plugin, and gives its mount the real backend. */
void plugins_load(void);

/* Ends the set-up. */
void plugins_leave_to_threads(void);

/* When no guest process is left. Returns once the writable ones have exited, and says whether they
 * were given everything. */
bool plugins_finish(void);

/* dispatch_fs. It defers a call that needs a plugin. */
long detours_dispatch(struct call *call);

/* Each look at a handle is noted, so that a detour ends with EBADF if that one is closed under it.
 */
void detours_note_use(int64_t handle_number);
void detours_note_vacating(int64_t handle_number);

/* Only the main thread can hand a descriptor in, so this does all that `lend` needs a plugin for.
 */
int plugins_prepare_loan(const struct handle *handle);

/* Makes stores to shared mappings durable. */
int plugins_sync_mappings(void);
