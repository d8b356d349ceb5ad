/*
 * LiteShield's interface for file system plugins, version 1. See docs/reference/plugins.md.
 *
 * A plugin is a static program that fills in a `struct liteshield_backend` and passes it to
 * `liteshield_serve`. These headers are all that it needs:
 *
 *     cc -static -I"$(liteshield include-dir)" mine.c -o mine
 *
 * LiteShield resolves paths, checks permissions, and keeps open files, locks and mappings. A plugin
 * keeps only nodes and their names. Its functions are called one at a time, and return a count or
 * 0, or -errno. Pointers are valid until the function returns.
 */
#pragma once

#include "plugin_types.h"

#include <stddef.h>

/* Only `stat` and `lookup` are required. Where another is NULL, programs get EOPNOTSUPP. */
struct liteshield_backend {
    /* The status starts as zeros. */
    int (*stat)(liteshield_node node, struct liteshield_status *status);

    /* A name is never empty, "." or "..", and holds no slash. */
    int (*lookup)(liteshield_node directory, const char *name, liteshield_node *found);

    /* Gives the first entry at or after the position and returns 1, or 0 at the end. The first
     * position is 0. LiteShield adds "." and "..". */
    int (*list)(liteshield_node directory, uint64_t position, struct liteshield_entry *entry);

    /* A file's bytes, or a symbolic link's target. Fewer than `size` means that it ends there. */
    long (*read)(liteshield_node node, void *bytes, size_t size, uint64_t offset);

    /* If NULL, the mount reports zeros. */
    int (*measure)(struct liteshield_space *space);

    /* Extended attributes. A list is names that each end with NUL. `size` is always 64 KiB. */
    long (*get_attribute)(liteshield_node node, const char *name, void *value, size_t size);
    long (*list_attributes)(liteshield_node node, char *names, size_t size);

    /* ---- The rest are called under `mode: rw` only. Each keeps times and link counts right. */

    long (*write)(liteshield_node node, const void *bytes, size_t size, uint64_t offset);
    int (*change)(liteshield_node node, unsigned fields, const struct liteshield_status *status);

    /* As fallocate, with its modes. */
    int (*allocate)(liteshield_node node, int mode, uint64_t offset, uint64_t size);

    /* Makes the node durable, or with 0 everything. */
    int (*sync)(liteshield_node node);

    /* Makes a node with the status's mode and owner. The name is free, or is NULL for a file that
     * starts with no link. `target` is a symbolic link's, and otherwise NULL. */
    int (*create)(liteshield_node directory, const char *name,
                  const struct liteshield_status *status, const char *target,
                  liteshield_node *created);

    /* The name is free, and the node is no directory. */
    int (*link)(liteshield_node directory, const char *name, liteshield_node node);

    /* Removes a name that exists, or returns -ENOTEMPTY. The node may still be open. */
    int (*remove)(liteshield_node directory, const char *name);

    /* If the new name exists, it is another node's, and neither is above the other. That node is
     * given the old name if `exchange` is set. Otherwise both or neither are directories, and it
     * loses its name as with `remove`. */
    int (*rename)(liteshield_node directory, const char *name, liteshield_node new_directory,
                  const char *new_name, int exchange);

    /* A node has no link left and is no longer open, so it can be freed. May be NULL. */
    void (*discard)(liteshield_node node);

    int (*set_attribute)(liteshield_node node, const char *name, const void *value, size_t size);
    int (*remove_attribute)(liteshield_node node, const char *name);
};

/*
 * Serves requests. Under `mode: rw` it returns when the workload has ended, and the plugin should
 * then store what it holds and exit with 0. Under `mode: ro` the plugin is killed instead.
 */
static inline void liteshield_serve(const struct liteshield_backend *backend);

#include "plugin_server.h"
