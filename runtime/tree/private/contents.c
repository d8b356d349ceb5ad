#include "tree/private/contents.h"

#include "files/regular.h"
#include "stubs.h"
#include "tree/host/opening.h"
#include "tree/private/events.h"
#include "tree/private/mirror.h"
#include "tree/private/read_ahead.h"
#include "tree/private/rights.h"
#include "tree/private/storage.h"

#include <unistd.h>

enum {
    LARGEST_COPIED_MAPPING = 256 * 1024
};

static void unlock_data(struct node *const *node) {
    (*node)->is_resizing = false;
    lock_release(&(*node)->data_lock);
}

static struct node *lock_data(const struct description *description) {
    struct node *node = node_at(description->node);
    lock_acquire(&node->data_lock);
    if (node->is_resizing) {
        node->status.size = storage_true_size(node);
        node->is_sparse = true;
    }
    return node;
}

/* Holds the file's own lock to the end of the scope. */
#define DECLARE_LOCKED_NODE(name, description)                                                     \
    __attribute__((cleanup(unlock_data))) struct node *(name) = lock_data(description)

static char *bytes_of(const struct node *node) {
    return heap_at(node->data.place);
}

static bool is_later(struct file_time first, struct file_time second) {
    return first.seconds != second.seconds ? first.seconds > second.seconds
                                           : first.nanos > second.nanos;
}

/* ---- Reading ---- */

static long read_block(const struct node *node, struct transfer *transfer, uint64_t offset) {
    size_t size =
        offset < node->status.size ? smaller(transfer->left, node->status.size - offset) : 0;
    return transfer_store_some(transfer, bytes_of(node) + offset, size);
}

static long read_storage(struct description *description, struct transfer *transfer,
                         int64_t offset) {
    if (node_at(description->node)->storage == STORAGE_BLOCK) {
        DECLARE_LOCKED_NODE(node, description);
        if (node->storage == STORAGE_BLOCK) {
            return read_block(node, transfer, (uint64_t)offset);
        }
    }
    long result;
    if (node_at(description->node)->storage == STORAGE_LOWER &&
        read_ahead_read(description, transfer, (uint64_t)offset, &result)) {
        return result;
    }
    struct description *contents;
    result = storage_contents(description, &contents);
    return result < 0 ? result : regular_read_from(contents, transfer, offset);
}

long contents_read(struct description *description, struct transfer *transfer, int64_t offset) {
    long result = read_storage(description, transfer, offset);
    struct node *node = node_at(description->node);
    /* As under `relatime`. Reading the lower layer changes nothing. */
    if (node->storage != STORAGE_LOWER && !is_later(node->status.accessed, node->status.modified) &&
        !(description->flags & O_NOATIME)) {
        node->status.accessed = time_now();
    }
    if (result > 0) {
        events_tell_of_open_file(description, IN_ACCESS);
    }
    return result;
}

/* ---- Changing ---- */

static long note_modification(const struct description *description, struct node *node,
                              long result) {
    if (result < 0) {
        return result;
    }
    node->status.modified = node->status.changed = time_now();
    node->lacks_times = node->storage == STORAGE_UPPER;
    if (node->status.mode & (S_ISUID | S_ISGID) && !rights_are_roots()) {
        node->status.mode &= ~(S_ISUID | (node->status.mode & S_IXGRP ? S_ISGID : 0));
        tables_lock();
        transaction_finish(mirror_rights(node, false));
        tables_unlock();
    }
    events_tell_of_open_file(description, IN_MODIFY);
    return result;
}

static bool leaves_hole(const struct node *node, uint64_t start) {
    return start > node->status.size + LARGEST_HOLE_IN_BLOCK;
}

/* In a sparse file the bytes may replace others, which is found out only if it matters. */
static long charge_for(struct node *node, uint64_t start, uint64_t end) {
    uint64_t size = end > node->status.size ? end : node->status.size;
    if (!node->is_sparse) {
        return storage_charge(node, size);
    }
    uint64_t added = page_ceiling(end) - page_floor(start);
    if (storage_charge(node, smaller(node->charged + added, size)) == 0) {
        return 0;
    }
    storage_measure(node);
    return storage_charge(node, smaller(node->charged + added, size));
}

/* Gets the file ready for bytes from `start` to `end`, with zeros before them. */
static long prepare_range(struct node *node, uint64_t start, uint64_t end) {
    bool makes_hole = leaves_hole(node, start);
    long result =
        node->storage == STORAGE_BLOCK && makes_hole ? storage_make_room(node, end, true) : 0;
    if (result < 0) {
        return result;
    }
    node->is_sparse |= node->storage != STORAGE_BLOCK && page_floor(start) > node->status.size;
    result = charge_for(node, start, end);
    if (result == 0 && node->storage == STORAGE_BLOCK) {
        result = storage_make_room(node, end, false);
    }
    if (result == 0 && node->storage == STORAGE_BLOCK && start > node->status.size) {
        memset(bytes_of(node) + node->status.size, 0, start - node->status.size);
    }
    return result;
}

/* Gives back what was charged for bytes that were not written after all. */
static void settle_charge(struct node *node) {
    if (node->charged > page_ceiling(node->status.size)) {
        storage_charge(node, node->status.size);
    }
}

/* As much of a write as the mount has room for. */
static size_t fitting_part(const struct node *node, uint64_t start, size_t size) {
    uint64_t limit = mount_size_limit(node_mount(node));
    uint64_t others = mount_state(node_mount(node))->charged - node->charged;
    uint64_t reach = limit > others ? limit - others : 0;
    return node->is_sparse || leaves_hole(node, start) || reach <= start
               ? size
               : smaller(size, reach - start);
}

static long write_storage(struct description *description, struct node *node,
                          struct transfer *transfer, uint64_t start) {
    if (node->storage == STORAGE_BLOCK) {
        return transfer_load_some(transfer, bytes_of(node) + start, transfer->left);
    }
    struct description *contents;
    long result = storage_contents(description, &contents);
    node->is_resizing = start + transfer->left > node->status.size;
    return result < 0 ? result : regular_write_to(contents, transfer, (int64_t)start);
}

long contents_write(struct description *description, struct transfer *transfer, int64_t *offset) {
    DECLARE_LOCKED_NODE(node, description);
    *offset = description->flags & O_APPEND ? (int64_t)node->status.size : *offset;
    uint64_t start = (uint64_t)*offset;
    long result = regular_room_for_write(start, transfer->left);
    if (result <= 0 || start + (uint64_t)result > INT64_MAX) {
        return result <= 0 ? result : -EINVAL;
    }
    transfer->left = fitting_part(node, start, (size_t)result);
    result = prepare_range(node, start, start + transfer->left);
    result = result < 0 ? result : write_storage(description, node, transfer, start);
    if (result > 0 && start + (uint64_t)result > node->status.size) {
        node->status.size = start + (uint64_t)result;
    }
    settle_charge(node);
    return note_modification(description, node, result);
}

static long resize_storage(struct description *description, struct node *node, uint64_t size) {
    if (node->storage == STORAGE_BLOCK) {
        node->status.size = size;
        storage_shrink(node);
        return 0;
    }
    struct description *contents;
    long result = storage_contents(description, &contents);
    node->is_resizing = true;
    result = result < 0 ? result : fs_truncate(handle_of(contents), (int64_t)size);
    if (result == 0) {
        node->is_sparse = size > 0 && (node->is_sparse || size > page_ceiling(node->status.size));
        node->status.size = size;
    }
    return result;
}

long contents_truncate(struct description *description, uint64_t size) {
    DECLARE_LOCKED_NODE(node, description);
    bool grows_block = node->storage == STORAGE_BLOCK && size > node->status.size;
    long result = grows_block ? prepare_range(node, size, size) : 0;
    result = result < 0 ? result : resize_storage(description, node, size);
    settle_charge(node);
    return note_modification(description, node, result);
}

static long allocate_in_block(struct node *node, int mode, uint64_t end) {
    if (mode & FALLOC_FL_KEEP_SIZE || end <= node->status.size) {
        return 0;
    }
    memset(bytes_of(node) + node->status.size, 0, end - node->status.size);
    node->status.size = end;
    return 0;
}

static long allocate_in_file(struct description *description, struct node *node, int mode,
                             uint64_t offset, uint64_t size) {
    node->is_resizing = true;
    struct description *contents;
    long result = storage_contents(description, &contents);
    result = result < 0 ? result
                        : fs_allocate(handle_of(contents), mode, (int64_t)offset, (int64_t)size);
    if (result == 0 && !(mode & FALLOC_FL_KEEP_SIZE) && offset + size > node->status.size) {
        node->status.size = offset + size;
    }
    node->is_sparse |= mode != 0;
    storage_measure(node);
    return result;
}

long contents_allocate(struct description *description, int mode, uint64_t offset, uint64_t size) {
    const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    if (mode != 0 && mode != FALLOC_FL_KEEP_SIZE && mode != punch) {
        return -EOPNOTSUPP; /* as on Linux's tmpfs */
    }
    if (offset + size > INT64_MAX) {
        return -EFBIG;
    }
    DECLARE_LOCKED_NODE(node, description);
    long result = mode == punch ? 0 : prepare_range(node, offset, offset + size);
    if (result == 0 && node->storage == STORAGE_BLOCK && mode != 0) {
        result = storage_move_to_memfd(node, mode == punch);
        result = mode == punch ? result : 0;
    }
    if (result == 0) {
        result = node->storage == STORAGE_BLOCK
                     ? allocate_in_block(node, mode, offset + size)
                     : allocate_in_file(description, node, mode, offset, size);
    }
    if (result < 0) {
        settle_charge(node);
    }
    return note_modification(description, node, result);
}

/* ---- The rest ---- */

long contents_seek_data(struct description *description, int64_t offset, int whence) {
    DECLARE_LOCKED_NODE(node, description);
    if (node->storage == STORAGE_BLOCK) {
        if ((uint64_t)offset >= node->status.size) {
            return -ENXIO;
        }
        return whence == SEEK_DATA ? offset : (long)node->status.size;
    }
    struct description *contents;
    long result = storage_contents(description, &contents);
    return result < 0 ? result : fs_seek_data(handle_of(contents), offset, whence);
}

long contents_seal(struct description *description, bool adds, int seals) {
    const struct node *node = node_at(description->node);
    if (node->holder) {
        return fs_seal(node->holder, adds, seals);
    }
    return adds ? -EPERM : F_SEAL_SEAL;
}

static long open_saved(const struct node *node, struct description **opened) {
    tables_lock();
    long result = node_has_name(node) && node->is_saved ? mirror_put_path(node) : -ENOENT;
    result = result < 0 ? result : host_open_prepared(CHANGES_BASE, NULL, O_NOFOLLOW, 0, opened);
    tables_unlock();
    return result;
}

long contents_sync(struct description *description, bool whole_mount) {
    const struct node *node = node_at(description->node);
    if (!is_mirrored(node)) {
        return 0;
    }
    if (description->contents && !whole_mount) {
        return fs_sync(handle_of(description_at(description->contents)));
    }
    AUTO_RELEASE struct description *saved = NULL;
    long result =
        open_saved(whole_mount ? node_at(mount_state(node_mount(node))->root) : node, &saved);
    if (result < 0) {
        return result == -ENOENT ? 0 : result;
    }
    return whole_mount ? fs_sync_mount(index_of(saved)) : fs_sync(index_of(saved));
}

/* A copy would not show later writes, or end where the file does. */
static bool suits_copy(const struct node *node, uint64_t end) {
    return end <= page_ceiling(node->status.size) && node->writers == 0 &&
           node->status.size <= LARGEST_COPIED_MAPPING;
}

long contents_for_mapping(struct description *description, bool is_shared, uint64_t copy_end,
                          struct description **contents) {
    DECLARE_LOCKED_NODE(node, description);
    *contents = NULL;
    if (node->storage == STORAGE_BLOCK) {
        if (!is_shared && suits_copy(node, copy_end)) {
            return 0;
        }
        if (storage_move_to_memfd(node, is_shared) < 0) {
            return is_shared ? -ENOMEM : 0;
        }
    }
    long result = storage_contents(description, contents);
    if (result == 0 && is_shared && is_writable(description)) {
        storage_watch_stores(node, description);
    }
    return result;
}
