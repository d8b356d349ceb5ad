/* The layer for the files that the guest keeps itself: see records.h. */
#include "tree/layer.h"

#include "stubs.h"
#include "tree/private/events.h"
#include "tree/private/extended_attributes.h"
#include "tree/private/lower.h"
#include "tree/private/names.h"
#include "tree/private/opening.h"
#include "tree/private/rights.h"
#include "tree/private/status.h"

#include <unistd.h>

struct watch_call {
    struct walk *walk;
    const struct description *watcher;
    uint32_t mask;
};

static long attempt_read_link(void *context) {
    struct found found;
    long result = lookup_existing(context, &found);
    if (result == 0) {
        result = S_ISLNK(found.node->status.mode) ? lower_need_target(found.node) : -EINVAL;
    }
    if (result == 0) {
        struct file_reply *reply = (struct file_reply *)request_buffer();
        reply->description = 0;
        reply->target_length = (uint32_t)found.node->status.size;
        memcpy(reply->target, heap_at(found.node->data.place), reply->target_length);
    }
    return result;
}

static long private_read_link(struct walk *walk) {
    return transaction_run(attempt_read_link, walk);
}

/* A memfd is in no mount, and fs has its name. */
static long find_name_of_memfd(const struct node *node, char path[PATH_MAX]) {
    long length = fs_get_path(node->holder);
    if (length > 0) {
        memcpy(path, request_buffer(), (size_t)length);
    }
    return length;
}

static long private_find_path(const struct walk *walk, char path[PATH_MAX], bool *is_deleted) {
    tables_lock();
    const struct node *node = node_at(walk->start->node);
    *is_deleted = !node_has_name(node);
    long result = node->mount == NO_TREE_ENTRY
                      ? find_name_of_memfd(node, path)
                      : node_path(node, open_file_of(walk->start)->name, path);
    tables_unlock();
    return result;
}

static long attempt_watch(void *context) {
    const struct watch_call *call = context;
    struct found found;
    long result = lookup_existing(call->walk, &found);
    result = result < 0 ? result : rights_to_access(found.node, R_OK);
    return result < 0 ? result : events_watch(found.node, call->watcher, call->mask);
}

static long private_watch(struct walk *walk, const struct description *watcher, uint32_t mask) {
    return transaction_run(attempt_watch, &(struct watch_call){walk, watcher, mask});
}

/* No socket of the host is reached through a private mount. */
static long private_offer_socket(struct walk *walk, uint32_t channel) {
    (void)channel;
    struct file_status status;
    long result = private_look(walk, &status);
    return result < 0 ? result : -ECONNREFUSED;
}

const struct layer private_layer = {
    .look = private_look,
    .access = private_access,
    .read_link = private_read_link,
    .stat_filesystem = private_stat_filesystem,
    .open = private_open,
    .find_path = private_find_path,
    .open_parent = private_open_parent,
    .make = private_make,
    .remove = private_remove,
    .rename = private_rename,
    .link = private_link,
    .change = private_change,
    .use_attribute = private_use_attribute,
    .watch = private_watch,
    .offer_socket = private_offer_socket,
};
