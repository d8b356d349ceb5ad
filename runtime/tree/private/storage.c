#include "tree/private/storage.h"

#include "files/regular.h"
#include "stubs.h"
#include "tree/host/messages.h"
#include "tree/host/opening.h"
#include "tree/private/lower.h"
#include "tree/private/mirror.h"
#include "tree/private/read_ahead.h"
#include "tree/private/saving.h"
#include "wait.h"

#include <unistd.h>

enum {
    SECTOR_SIZE = 512,
    SHARE_OF_DESCRIPTORS = 4,
    MOST_MEMFDS = MAX_DESCRIPTIONS / 4,
    LONGEST_MEMFD_NAME = 249,
    NAP_NANOS = 1000 * 1000,
    MOST_NAPS = 10,
};

/* ---- The mount's size ---- */

static void set_charge(struct node *node, uint64_t charged) {
    mount_state(node_mount(node))->charged += charged - node->charged;
    node->charged = charged;
    node->status.blocks = charged / SECTOR_SIZE;
}

/* If it succeeds, the last reply has the status of the file that fs holds for the node. */
static bool look_at_storage(const struct node *node) {
    tables_lock();
    request_buffer()[0] = '\0';
    bool is_found = node->holder ? fs_look(node->holder, AT_SYMLINK_NOFOLLOW) == 0
                                 : node_has_name(node) && mirror_put_path(node) >= 0 &&
                                       fs_look(CHANGES_BASE, AT_SYMLINK_NOFOLLOW) == 0;
    tables_unlock();
    return is_found;
}

void storage_measure(struct node *node) {
    if (node->is_sparse && look_at_storage(node)) {
        set_charge(node, last_reply()->status.blocks * SECTOR_SIZE);
    }
}

uint64_t storage_true_size(const struct node *node) {
    return look_at_storage(node) ? last_reply()->status.size : node->status.size;
}

long storage_charge(struct node *node, uint64_t size) {
    uint64_t charged = page_ceiling(size);
    uint64_t others = mount_state(node_mount(node))->charged - node->charged;
    if (charged > node->charged && others + charged > mount_size_limit(node_mount(node))) {
        return -ENOSPC;
    }
    if (charged != node->charged) {
        set_charge(node, charged);
    }
    return 0;
}

/* ---- Stores through mappings ---- */

static int64_t nanos_of(struct file_time time) {
    return nanos_from(time.seconds, time.nanos);
}

static bool look_at_mapped(const struct node *node, const struct description *through) {
    uint32_t handle = node->holder || !through ? node->holder : through->contents;
    request_buffer()[0] = '\0';
    return handle && fs_look(handle, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Before Linux 6.13, a store in the tick in which the storage was filled would leave no trace. */
static void wait_for_tick_after(int64_t time) {
    for (int naps = 0; naps < MOST_NAPS && clock_now(CLOCK_REALTIME_COARSE) <= time; naps++) {
        nap(NAP_NANOS);
    }
}

void storage_watch_stores(struct node *node, const struct description *through) {
    if (!node->is_mapped && look_at_mapped(node, through)) {
        node->storage_modified = nanos_of(last_reply()->status.modified);
        node->is_mapped = true;
        if (node->storage_modified - nanos_of(node->status.modified) > NANOS_PER_SECOND) {
            wait_for_tick_after(node->storage_modified);
        }
    }
    node->lacks_times = node->storage == STORAGE_UPPER;
}

void storage_note_stores(struct node *node, const struct description *through) {
    if (!node->is_mapped || (node->storage == STORAGE_UPPER && node_has_name(node)) ||
        !look_at_mapped(node, through)) {
        return;
    }
    const struct file_status *storage = &last_reply()->status;
    if (nanos_of(storage->modified) != node->storage_modified) {
        node->storage_modified = nanos_of(storage->modified);
        node->status.modified = storage->modified;
        if (nanos_of(storage->changed) > nanos_of(node->status.changed)) {
            node->status.changed = storage->changed;
        }
    }
}

/* ---- Blocks ---- */

/* The spare block is the node's while it is filled, so that a kill does not lose it. */
static char *take_spare(struct node *node, uint64_t size) {
    tables_lock();
    struct block left_over = node->spare;
    JOURNAL_SET(node->spare, heap_take(size));
    heap_give(left_over);
    transaction_finish(0);
    tables_unlock();
    return node->spare.place ? heap_at(node->spare.place) : NULL;
}

/* With the tables' lock. */
static void use_spare(struct node *node, enum storage storage) {
    heap_give(node->data);
    JOURNAL_SET(node->data, node->spare);
    JOURNAL_SET(node->spare, (struct block){0});
    JOURNAL_SET(node->storage, (uint8_t)storage);
    transaction_finish(0);
}

/* The size changes with the storage, since until then an open may set it to the lower file's. */
static void finish_with_spare(struct node *node, uint64_t size) {
    tables_lock();
    JOURNAL_SET(node->status.size, size);
    use_spare(node, STORAGE_BLOCK);
    tables_unlock();
}

static long move_to_block(struct node *node, uint64_t capacity) {
    char *bytes = capacity ? take_spare(node, capacity) : NULL;
    if (capacity && !bytes) {
        return -ENOSPC;
    }
    if (bytes) {
        memcpy(bytes, heap_at(node->data.place), node->status.size);
    }
    finish_with_spare(node, node->status.size);
    return 0;
}

void storage_shrink(struct node *node) {
    if (block_size(node->data) > PAGE_BYTES && node->status.size <= block_size(node->data) / 4) {
        move_to_block(node, node->status.size);
    }
}

long storage_make_room(struct node *node, uint64_t size, bool is_sparse) {
    if (size <= block_size(node->data) && !is_sparse) {
        return 0;
    }
    bool suits_block = size <= LARGEST_BLOCK_FILE && !is_sparse;
    if (!suits_block && storage_move_to_memfd(node, is_sparse && size > LARGEST_BLOCK_FILE) == 0) {
        return 0;
    }
    if (size <= block_size(node->data) || move_to_block(node, size) == 0) {
        return 0;
    }
    return storage_move_to_memfd(node, true) == 0 ? 0 : -ENOSPC;
}

/* ---- memfds ---- */

/* /proc shows a mapping of it under the file's path. */
static long create_memfd(const struct node *node, bool must, struct description **memfd) {
    size_t share = shared->boot.limits[RLIMIT_NOFILE].rlim_max / SHARE_OF_DESCRIPTORS;
    if (!must && private_files()->memfd_count >= smaller(share, MOST_MEMFDS)) {
        return -EMFILE;
    }
    char path[PATH_MAX];
    tables_lock();
    long length = node_path(node, 0, path);
    tables_unlock();
    char name[LONGEST_MEMFD_NAME + 1];
    struct text text = text_in(name, sizeof name);
    text_add(&text, PRIVATE_FILE_PREFIX);
    text_add_bytes(&text, path, length < 0 ? 0 : (size_t)length);
    return regular_create_in_memory(name, false, 0, memfd);
}

void storage_adopt_memfd(struct node *node, struct description *memfd) {
    description_pin(memfd);
    private_files()->memfd_count++;
    heap_give(node->spare);
    JOURNAL_SET(node->spare, (struct block){0});
    JOURNAL_SET(node->holder, (uint16_t)index_of(memfd));
    use_spare(node, STORAGE_MEMFD);
}

static void finish_with_memfd(struct node *node, struct description *memfd, uint64_t size) {
    tables_lock();
    JOURNAL_SET(node->status.size, size);
    storage_adopt_memfd(node, memfd);
    tables_unlock();
}

/* What is in the request buffer. */
static long write_all(const struct description *to, long size, uint64_t offset) {
    long written = fs_write(handle_of(to), size, (int64_t)offset);
    return written >= 0 && written < size ? -ENOSPC : written;
}

long storage_move_to_memfd(struct node *node, bool must) {
    AUTO_RELEASE struct description *memfd = NULL;
    long result = create_memfd(node, must, &memfd);
    for (uint64_t done = 0; result >= 0 && done < node->status.size; done += REQUEST_BUFFER_SIZE) {
        size_t size = smaller(node->status.size - done, REQUEST_BUFFER_SIZE);
        memcpy(request_buffer(), (char *)heap_at(node->data.place) + done, size);
        result = write_all(memfd, (long)size, done);
    }
    if (result >= 0) {
        finish_with_memfd(node, memfd, node->status.size);
    }
    return result < 0 ? result : 0;
}

/* ---- Leaving the lower layer ---- */

static bool has_holes(const struct file_status *status) {
    return status->blocks * SECTOR_SIZE + LARGEST_HOLE_IN_BLOCK < status->size;
}

/* Where the next run of data, or of a hole, begins. */
static uint64_t find(const struct description *from, uint64_t offset, int whence, uint64_t size) {
    long found = fs_seek_data(handle_of(from), (int64_t)offset, whence);
    if (found < 0) {
        return whence == SEEK_DATA && found != -ENXIO ? offset : size;
    }
    return smaller((size_t)found, size);
}

static long copy_run(const struct description *from, const struct description *to, uint64_t start,
                     uint64_t end) {
    long count = 1;
    for (uint64_t offset = start; offset < end && count > 0; offset += (uint64_t)count) {
        count = fs_read(handle_of(from), (int64_t)smaller(end - offset, REQUEST_BUFFER_SIZE),
                        (int64_t)offset);
        count = count <= 0 ? count : write_all(to, count, offset);
    }
    return count < 0 ? count : 0;
}

long storage_copy_lower(struct node *node, const struct description *to, uint64_t *size) {
    AUTO_RELEASE struct description *from = NULL;
    long result = *size ? lower_open(node, O_RDONLY, &from) : 0;
    *size = smaller(*size, node->status.size);
    node->is_sparse = *size && has_holes(&node->status);
    for (uint64_t start = 0, end; result == 0 && start < *size; start = end) {
        start = node->is_sparse ? find(from, start, SEEK_DATA, *size) : start;
        end = node->is_sparse ? find(from, start, SEEK_HOLE, *size) : *size;
        end = end > start ? end : *size;
        result = copy_run(from, to, start, end);
    }
    return result == 0 && node->is_sparse ? fs_truncate(handle_of(to), (int64_t)*size) : result;
}

static long copy_to_block(struct node *node, uint64_t *size) {
    AUTO_RELEASE struct description *from = NULL;
    long result = *size ? lower_open(node, O_RDONLY, &from) : 0;
    *size = smaller(*size, node->status.size);
    if (result == 0 && *size) {
        char *bytes = take_spare(node, *size);
        result = bytes ? regular_read_at(from, bytes, *size, 0) : -ENOSPC;
        *size = (uint64_t)result;
    }
    if (result >= 0) {
        finish_with_spare(node, *size);
    }
    return result < 0 ? result : 0;
}

static long copy_to_memory(struct node *node, uint64_t size) {
    AUTO_RELEASE struct description *memfd = NULL;
    bool is_sparse = size && has_holes(&node->status);
    uint64_t expected = smaller(size, node->status.size);
    uint64_t lower_blocks = node->status.blocks;
    long result = storage_charge(node, is_sparse ? lower_blocks * SECTOR_SIZE : expected);
    if (result == 0 && (expected > LARGEST_BLOCK_FILE || is_sparse) &&
        create_memfd(node, is_sparse, &memfd) == 0) {
        node->status.blocks = lower_blocks;
        result = storage_copy_lower(node, memfd, &size);
        if (result == 0) {
            finish_with_memfd(node, memfd, size);
        }
    } else if (result == 0) {
        result = copy_to_block(node, &size);
    }
    set_charge(node, result < 0 ? 0 : node->charged);
    node->status.blocks = result < 0 ? lower_blocks : node->status.blocks;
    return result;
}

bool storage_has_room_for_copy(const struct node *node, uint64_t size) {
    uint64_t limit = mount_size_limit(node_mount(node));
    uint64_t charged = mount_state(node_mount(node))->charged;
    uint64_t data =
        has_holes(&node->status) ? node->status.blocks * SECTOR_SIZE : node->status.size;
    return charged <= limit && smaller(size, data) <= limit - charged;
}

void storage_note_copy(struct node *node) {
    uint64_t data = node->is_sparse ? node->status.blocks * SECTOR_SIZE : node->status.size;
    set_charge(node, page_ceiling(smaller(data, node->status.size)));
}

long storage_copy_up(struct node *node, uint64_t size) {
    if (node->storage != STORAGE_LOWER) {
        return 0;
    }
    long result = is_mirrored(node) ? saving_save_file(node, size) : -ENOENT;
    /* One that has lost its name has no place in the upper layer. */
    return result == -ENOENT && !(is_mirrored(node) && node_has_name(node))
               ? copy_to_memory(node, size)
               : result;
}

/* ---- The descriptions that reach the storage ---- */

/* Another thread may have been quicker. */
void storage_attach(struct description *description, struct description *contents, bool is_lower) {
    uint16_t *place = is_lower ? &description->lower_contents : &description->contents;
    tables_lock();
    if (!*place) {
        contents->references++;
        *place = (uint16_t)index_of(contents);
    }
    tables_unlock();
}

static long borrow_memfd(const struct node *node, uint32_t flags, struct description **opened) {
    tables_lock();
    *opened = description_create(KIND_FILE, flags);
    if (*opened) {
        description_at(node->holder)->references++;
        (*opened)->lender = node->holder;
        (*opened)->borrows = (*opened)->direct = true;
    }
    tables_unlock();
    return *opened ? 0 : -ENFILE;
}

/* Under the lock, since the path may change. */
static long open_upper(const struct node *node, uint32_t flags, struct description **opened) {
    tables_lock();
    long result = node_has_name(node) ? mirror_put_path(node) : -ENOENT;
    if (result >= 0) {
        result = host_open_prepared(CHANGES_BASE, NULL, (int)flags | O_NOFOLLOW, 0, opened);
    }
    tables_unlock();
    return result;
}

long storage_open_upper(struct description *description, uint32_t flags) {
    AUTO_RELEASE struct description *opened = NULL;
    long result = open_upper(node_at(description->node), flags, &opened);
    if (result == 0) {
        storage_attach(description, opened, false);
    }
    return result;
}

static long attach_lower(struct description *description) {
    AUTO_RELEASE struct description *opened = NULL;
    if (description->lower_contents) {
        return 0;
    }
    long result = lower_open(node_at(description->node), O_RDONLY, &opened);
    if (result == 0) {
        storage_attach(description, opened, true);
    }
    return result;
}

static long attach_copy(struct description *description, enum storage storage) {
    AUTO_RELEASE struct description *opened = NULL;
    if (description->contents) {
        return 0;
    }
    const struct node *node = node_at(description->node);
    uint32_t flags = description->flags & (O_ACCMODE | O_SYNC);
    long result = (storage == STORAGE_MEMFD ? borrow_memfd : open_upper)(node, flags, &opened);
    if (result == 0) {
        storage_attach(description, opened, false);
    }
    return result;
}

/* A file is in a block here only if it has left the lower layer since the caller looked. */
long storage_contents(struct description *description, struct description **contents) {
    enum storage storage = node_at(description->node)->storage;
    if (storage == STORAGE_MEMFD || storage == STORAGE_UPPER) {
        long result = attach_copy(description, storage);
        /* A reader of the lower file stays with that if its copy has been deleted meanwhile. */
        bool has_read_lower = description->lower_contents || read_ahead_was_used(description);
        if (result != -ENOENT || !has_read_lower) {
            *contents = description_at(description->contents);
            return result;
        }
    }
    long result = attach_lower(description);
    *contents = description_at(description->lower_contents);
    return result;
}

struct description *storage_pin(struct node_reference reference) {
    tables_lock();
    struct node *node = node_referred_to(reference);
    struct description *pin = node ? description_create(KIND_PATH, O_PATH) : NULL;
    if (pin) {
        JOURNAL_SET(node->opens, node->opens + 1);
        JOURNAL_SET(pin->node, reference.id);
        journal_commit();
    }
    tables_unlock();
    return pin;
}
