#include "tree/private/lower.h"

#include "stubs.h"
#include "tree/host/kept.h"
#include "tree/host/listing.h"
#include "tree/host/messages.h"
#include "tree/host/opening.h"
#include "tree/private/devices.h"
#include "tree/private/directories.h"

#include <dirent.h>

enum {
    NAMES_BEFORE_LISTING =
        8, /* A program's start looks up a few names in each of many directories. */
    SMALLEST_BATCH = 16,
    MOST_BATCH_DOUBLINGS = 4,
    DEVICE_SHIFT = 48,
};

_Static_assert(SMALLEST_BATCH << MOST_BATCH_DOUBLINGS <= MAX_LOOKED_AHEAD,
               "a batch is one request");

size_t lower_put_origin(const struct node *node) {
    size_t length = strlen(origin_of(node));
    memcpy(request_buffer(), origin_of(node), length + 1);
    return length;
}

/* Locks the tables, and returns the node if it is still there. */
static struct node *lock_node(struct node_reference reference) {
    tables_lock();
    return node_referred_to(reference);
}

static long unlock(long result) {
    transaction_finish(result);
    tables_unlock();
    return result;
}

/* Returns the origin's length. */
static long prepare_request(struct node_reference reference) {
    const struct node *node = lock_node(reference);
    return unlock(node ? (long)lower_put_origin(node) : -ENOENT);
}

/* ---- Many files of a directory at once ---- */

/* One that was renamed or linked into the directory has its origin elsewhere. */
static bool is_at_origin(const struct entry *entry, const char *directory, size_t length) {
    const struct node *node = node_at(entry->node);
    const char *origin = node->origin.place ? origin_of(node) : "";
    return strlen(origin) == length + 1 + entry->length && memcmp(origin, directory, length) == 0 &&
           origin[length] == '/' && memcmp(origin + length + 1, entry->name, entry->length) == 0;
}

void lower_prepare_batch(const struct node *first, bool (*suits)(const struct node *node),
                         uint32_t most, struct lower_batch *batch) {
    const struct entry *entry = entry_at(first->first_name);
    const struct node *directory = entry && !entry->is_deleted ? parent_of(entry) : NULL;
    batch->count = 0;
    if (!directory || !directory->origin.place) {
        return;
    }
    size_t length = lower_put_origin(directory);
    if (!is_at_origin(entry, origin_of(directory), length)) {
        return;
    }
    size_t used = length + 1;
    size_t slots = smaller(directory->slot_extent, 2 * (size_t)most + SMALLEST_BATCH);
    for (uint32_t i = 0; i < slots && batch->count < most && used + NAME_MAX < LOOK_AHEAD_OFFSET;
         i++) {
        const struct entry *other =
            directory_entry_in(directory, (entry->slot + i) % directory->slot_extent);
        if (other && suits(node_at(other->node)) &&
            is_at_origin(other, origin_of(directory), length)) {
            memcpy(request_buffer() + used, other->name, other->length + 1);
            used += other->length + 1;
            batch->nodes[batch->count++] = node_reference_to(other->node);
        }
    }
}

long lower_send_batch(const struct lower_batch *batch, bool wants_bytes) {
    return fs_look_ahead(0, batch->count, wants_bytes);
}

const struct file_status *lower_batch_statuses(void) {
    return (const void *)(request_buffer() + LOOK_AHEAD_OFFSET);
}

/* ---- Attributes ---- */

/* The overlay is one device, so the inodes of other mounts inside its source are set apart. */
static void take_status(struct node *node, const struct file_status *lower) {
    struct private_mount *state = mount_state(node_mount(node));
    uint32_t device = lower->device_major * 257 + lower->device_minor;
    if (is_root_node(node)) {
        state->lower_device = device;
    }
    node->status = *lower;
    if (is_root_node(node) && lower->is_foreign) {
        /* An ordinary caller may work in an overlay of somebody else's folder. */
        node->status.uid = shared->boot.uid;
        node->status.gid = shared->boot.gid;
        node->status.is_foreign = false;
    }
    node->status.inode ^= (uint64_t)((device ^ state->lower_device) & INT16_MAX) << DEVICE_SHIFT;
    node->status.device_major = 0;
    node->status.device_minor = node_mount(node)->device_minor;
    node->storage = S_ISREG(lower->mode) ? STORAGE_LOWER : STORAGE_BLOCK;
    node->lacks_names = S_ISDIR(lower->mode);
    atomic_signal_fence(memory_order_release); /* Until the next store, none of that counts. */
    node->lacks_status = false;
}

/* The host has put another kind of file there, which it should not do while the overlay is in use.
 */
static long check_look(long result) {
    return result == -FS_LINK ? -ESTALE : result;
}

static long fetch_one_status(struct node_reference reference) {
    long result = prepare_request(reference);
    result = result < 0 ? result : check_look(fs_look(0, AT_SYMLINK_NOFOLLOW));
    struct node *node = lock_node(reference);
    if (node && node->lacks_status && result == 0) {
        take_status(node, &last_reply()->status);
    } else if (node && node->lacks_status && result == -ENOENT && node->first_name) {
        struct entry *entry = entry_at(node->first_name);
        directory_remove(parent_of(entry), entry);
        result = 0;
    }
    return unlock(result);
}

static bool lacks_status(const struct node *node) {
    return node->lacks_status;
}

/* Whoever looks at many files of a directory gets more and more of them with each request. */
static uint32_t next_batch_size(const struct node *node) {
    struct node *directory = node->first_name ? parent_of(entry_at(node->first_name)) : NULL;
    size_t earlier = directory ? directory->lower_requests++ : 0;
    return SMALLEST_BATCH << smaller(earlier, MOST_BATCH_DOUBLINGS);
}

static long fetch_status(const struct need *need) {
    struct lower_batch batch;
    batch.count = 0;
    const struct node *wanted = lock_node(need->node);
    if (wanted && wanted->lacks_status) {
        lower_prepare_batch(wanted, lacks_status, next_batch_size(wanted), &batch);
    }
    unlock(0);
    if (batch.count < 2 || lower_send_batch(&batch, false) < 0) {
        return fetch_one_status(need->node);
    }
    const struct file_status *statuses = lower_batch_statuses();
    tables_lock();
    for (uint32_t i = 0; i < batch.count; i++) {
        struct node *node = node_referred_to(batch.nodes[i]);
        if (node && node->lacks_status && statuses[i].mode) {
            take_status(node, &statuses[i]);
        }
    }
    unlock(0);
    return statuses[0].mode ? 0 : fetch_one_status(need->node);
}

long lower_need_status(const struct node *node) {
    return node->lacks_status ? transaction_needs(fetch_status, node) : 0;
}

static long fetch_target(const struct need *need) {
    const struct file_reply *reply = last_reply();
    long result = prepare_request(need->node);
    result = result < 0 ? result : check_look(fs_look(0, AT_SYMLINK_NOFOLLOW | FS_WANTS_TARGET));
    if (result < 0 || !S_ISLNK(reply->status.mode)) {
        return result < 0 ? result : -ESTALE;
    }
    struct node *link = lock_node(need->node);
    if (link && !link->data.place) {
        link->status.size = smaller(reply->target_length, PATH_MAX - 1);
        JOURNAL_SET(link->data, heap_take_text(reply->target, link->status.size));
        result = link->data.place ? 0 : -ENOSPC;
    }
    return unlock(result);
}

long lower_need_target(const struct node *link) {
    return link->data.place ? 0 : transaction_needs(fetch_target, link);
}

/* ---- Names ---- */

/* The new node, or NULL if there is no room. Whoever fetches its status learns the rest. */
static struct node *add_name(struct node *directory, const char *name, size_t length, mode_t type) {
    size_t known = strlen(origin_of(directory));
    struct node *node = node_create(node_mount(directory), type, NULL);
    if (!node || !(node->origin = heap_take(known + 1 + length + 1)).place) {
        return NULL;
    }
    struct text origin = text_in(heap_at(node->origin.place), block_size(node->origin));
    text_add(&origin, origin_of(directory));
    text_add(&origin, "/");
    text_add_bytes(&origin, name, length);
    node->lacks_status = true;
    node->lacks_attributes = !node_mount(directory)->is_image; /* Unpacking drops them. */
    struct entry *entry = directory_add(directory, name, length, node);
    if (entry) {
        entry->covers_lower = true;
    }
    return entry ? node : NULL;
}

static bool is_dots(const char *name) {
    return name[0] == '.' && (name[1] == '\0' || (name[1] == '.' && name[2] == '\0'));
}

/* Another thread may be doing the same. No name is changed until the directory has them all. */
static long add_listed(struct node_reference reference, const char *records, size_t size,
                       int64_t *position) {
    struct node *directory = lock_node(reference);
    long result = 0;
    for (size_t offset = 0; offset < size && result == 0;) {
        const struct directory_record *record = (const void *)(records + offset);
        size_t length = strlen(record->name);
        offset += record->length;
        *position = record->next;
        if (directory && directory->lacks_names && !is_dots(record->name) &&
            !directory_find(directory, record->name, length)) {
            struct node *node = add_name(directory, record->name, length, DTTOIF(record->type));
            result = transaction_finish(node ? 0 : -ENOSPC);
            if (node) {
                node->status.inode = record->inode;
            }
        }
    }
    return unlock(result);
}

static long fetch_names(const struct need *need) {
    AUTO_RELEASE struct description *lower = NULL;
    long result = prepare_request(need->node);
    if (result >= 0) {
        result = check_look(host_open_prepared(0, NULL, O_RDONLY | O_DIRECTORY, 0, &lower));
    }
    bool has_more = result == 0;
    for (int64_t position = 0; has_more;) {
        struct listed listed;
        long size = host_list(lower, REQUEST_BUFFER_SIZE, position, &listed);
        has_more = size > 0 && !listed.is_all;
        result = size <= 0 ? size : add_listed(need->node, listed.records, (size_t)size, &position);
        has_more = has_more && result == 0;
    }
    struct node *directory = lock_node(need->node);
    if (directory && result == 0) {
        directory->lacks_names = false;
    }
    return unlock(result);
}

long lower_need_names(struct node *directory) {
    return directory->lacks_names ? transaction_needs(fetch_names, directory)
                                  : devices_refresh(directory);
}

static long fetch_name(const struct need *need) {
    long result = prepare_request(need->node);
    if (result < 0) {
        return result;
    }
    struct text path = {request_buffer(), PATH_MAX + NAME_MAX + 2, (size_t)result};
    text_add(&path, "/");
    text_add_bytes(&path, need->name, need->length);
    result = check_look(fs_look(0, AT_SYMLINK_NOFOLLOW));
    struct node *directory = lock_node(need->node);
    if (!directory || !directory->lacks_names) {
        return unlock(0);
    }
    if (result == 0 && !directory_find(directory, need->name, need->length)) {
        struct node *node =
            add_name(directory, need->name, need->length, last_reply()->status.mode);
        if (node) {
            take_status(node, &last_reply()->status);
        }
        result = node ? 0 : -ENOSPC;
    }
    return unlock(result);
}

/* A directory may be searchable and yet not readable. */
static long fetch_names_or_name(const struct need *need) {
    long result = fetch_names(need);
    return result == -EACCES ? fetch_name(need) : result;
}

long lower_need_name(struct node *directory, const char *name, size_t length) {
    if (!directory->lacks_names) {
        return 0;
    }
    bool lists = directory->lower_requests++ >= NAMES_BEFORE_LISTING;
    return transaction_needs_name(lists ? fetch_names_or_name : fetch_name, directory, name,
                                  length);
}

/* ---- Contents ---- */

/* A node that is open keeps its origin, so that needs no lock. */
long lower_open(struct node *node, int flags, struct description **opened) {
    uint64_t key = node->serial;
    *opened = kept_open(key, &node->status, O_RDONLY);
    if (*opened) {
        (*opened)->mount = node->mount;
        (*opened)->is_fixed = node->status.blocks > 0;
        return 0;
    }
    lower_put_origin(node);
    long result =
        check_look(host_open_prepared(0, node_mount(node), flags | O_NOFOLLOW, 0, opened));
    if (result < 0 || (*opened)->kind != KIND_FILE) {
        return result < 0 ? result : -ESTALE;
    }
    struct open_file *file = open_file_of(*opened);
    tables_lock();
    if (node->storage == STORAGE_LOWER) {
        node->status.size = file->status.size;
    }
    /* A kept file is known by its status, which from here on is the node's. */
    file->status = node->status;
    file->key = key;
    bool is_hot = ++node->lower_opens >= OPENS_BEFORE_KEEPING;
    tables_unlock();
    if (is_hot) {
        kept_consider(*opened);
    }
    return 0;
}
