/*
 * What serves the files at a walk's end. The host layer asks fs, and the private layer keeps its
 * files in the guest's own memory. Each function returns a count or 0, -errno, or what walk.h's
 * functions for links have returned.
 */
#pragma once

#include "tree/walk.h"

struct layer {
    long (*look)(struct walk *walk, struct file_status *status);
    long (*access)(struct walk *walk, int mode, bool uses_real_identity);
    /* The target goes to the request buffer's struct file_reply. */
    long (*read_link)(struct walk *walk);
    long (*stat_filesystem)(struct walk *walk, struct statfs *status);
    /* The caller releases `*opened`, whatever the result. */
    long (*open)(struct walk *walk, int flags, mode_t mode, struct description **opened);
    /* For a walk that is at its start: where that file is now, from the real root. */
    long (*find_path)(const struct walk *walk, char path[PATH_MAX], bool *is_deleted);
    /* The same for its parent, which it opens with O_PATH. The caller releases `*parent`. */
    long (*open_parent)(const struct walk *walk, struct description **parent);

    long (*make)(struct walk *walk, mode_t mode, const struct path *link_target);
    long (*remove)(struct walk *walk, bool directory);
    /* Both walks of these two end in this layer. */
    long (*rename)(struct walk *from, struct walk *to, unsigned flags);
    long (*link)(struct walk *existing, struct walk *added);

    long (*change)(struct walk *walk, const struct change *change);
    long (*use_attribute)(struct walk *walk, const struct attribute_call *call);
    long (*watch)(struct walk *walk, const struct description *watcher, uint32_t mask);
    long (*bind_socket)(struct walk *walk, mode_t mode, int type, uint32_t channel); /* or NULL */
    long (*offer_socket)(struct walk *walk, uint32_t channel);
};

extern const struct layer host_layer, private_layer;

static inline const struct layer *layer_of(const struct walk *walk) {
    bool is_private = walk->start ? walk->start->node != 0 : is_private_mount(walk->mount);
    return is_private ? &private_layer : &host_layer;
}
