/*
 * What the rest of the fs service sees of `type: plugin`.
 *
 * A request waits for a plugin as it does for any file: see turns.h. Each plugin also has a thread
 * of its own, which tells it of closed files and of the sandbox's end.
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

/* When no guest process is left. Returns once the writable ones have exited, and says whether they
 * were given everything. */
bool plugins_finish(void);

/* Makes the mount's plugin, if it has one, this thread's alone. Any exchange does so too. */
void plugins_claim(const struct mount *mount);

/* At the end of a request, of a live update and of set-up. */
void plugins_release(void);

/* Copies a file into memory for `lend`. */
int plugins_prepare_loan(const struct handle *handle);

/* Makes stores to shared mappings durable. */
int plugins_sync_mappings(void);
