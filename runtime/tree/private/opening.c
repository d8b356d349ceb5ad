#include "tree/private/opening.h"

#include "files/fifo.h"
#include "files/regular.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "tree/host/opening.h"
#include "tree/private/acl.h"
#include "tree/private/contents.h"
#include "tree/private/devices.h"
#include "tree/private/events.h"
#include "tree/private/extended_attributes.h"
#include "tree/private/hiding.h"
#include "tree/private/lower.h"
#include "tree/private/mirror.h"
#include "tree/private/names.h"
#include "tree/private/read_ahead.h"
#include "tree/private/rights.h"
#include "tree/private/saving.h"
#include "tree/private/status.h"
#include "tree/private/storage.h"

#include <unistd.h>

struct open_call {
    struct walk *walk;
    int flags;
    mode_t mode;
    struct description *description;
    bool is_new;
};

struct parent_call {
    const struct walk *walk;
    struct description *parent;
};

static int needed_access(int flags) {
    if (flags & OPEN_FOR_EXECUTION) {
        return X_OK;
    }
    int access = flags & O_ACCMODE;
    return (access != O_WRONLY ? R_OK : 0) | (access != O_RDONLY || flags & O_TRUNC ? W_OK : 0);
}

static bool is_temporary(int flags) {
    return (flags & O_TMPFILE) == O_TMPFILE;
}

static int contents_flags(int flags) {
    return flags & (O_ACCMODE | O_SYNC);
}

static void attach(struct description *description, struct node *node, uint32_t name) {
    JOURNAL_SET(node->opens, node->opens + 1);
    JOURNAL_SET(node->writers, node->writers + (is_writable(description) ? 1 : 0));
    JOURNAL_SET(description->node, node_id(node));
    description->mount = node->mount;
    open_file_of(description)->name = name;
    open_file_of(description)->copy = (struct lower_copy){0};
    open_file_of(description)->status = node->status;
}

/* ---- Under the lock ---- */

static long create_named(struct open_call *call, struct found *found) {
    long result =
        call->walk->trailing_slash ? -EISDIR : hiding_check_new_name(found, S_IFREG, call->flags);
    result = result < 0 ? result : names_check_creation(found);
    result = result < 0 ? result : names_create(found, S_IFREG | call->mode);
    if (result < 0) {
        return result;
    }
    AUTO_RELEASE struct description *contents = NULL;
    result = mirror_make(found->entry, contents_flags(call->flags), &contents);
    if (result == 0 && contents) {
        storage_attach(call->description, contents, false);
    }
    if (result == 0) {
        names_note_added(found);
    }
    return result;
}

static long create_unnamed(struct open_call *call, struct found *found) {
    struct node *directory = found->node;
    *found = (struct found){.directory = directory};
    long result = is_directory(directory) ? names_check_creation(found) : -ENOTDIR;
    if (result < 0) {
        return result;
    }
    found->node = node_create(node_mount(directory), S_IFREG | call->mode, directory);
    if (!found->node) {
        return -ENOSPC;
    }
    found->node->is_unlinkable = call->flags & O_EXCL;
    result = acl_inherit(found->node, directory);
    if (result < 0 || !is_mirrored(directory)) {
        return result;
    }
    AUTO_RELEASE struct description *contents = NULL;
    result = mirror_put_path(directory);
    result = result < 0
                 ? result
                 : host_open_prepared(CHANGES_BASE, NULL, O_TMPFILE | contents_flags(call->flags),
                                      S_IRUSR | S_IWUSR, &contents);
    if (result == 0) {
        found->node->storage = STORAGE_UPPER;
        found->node->is_saved = true;
        storage_attach(call->description, contents, false);
    }
    return result;
}

static long check_type(const struct node *node, int flags) {
    mode_t type = node->status.mode;
    if (flags & O_CREAT && flags & O_EXCL) {
        return -EEXIST;
    }
    if (flags & O_DIRECTORY && !S_ISDIR(type)) {
        return -ENOTDIR;
    }
    if (flags & O_PATH) {
        return 0;
    }
    if (S_ISLNK(type)) {
        return -ELOOP;
    }
    if (flags & OPEN_FOR_EXECUTION && !S_ISREG(type)) {
        return -EACCES;
    }
    return S_ISDIR(type) && (needed_access(flags) & W_OK || flags & O_CREAT) ? -EISDIR : 0;
}

/* Fs refuses what could reach a process or a device of the host, and tells the user. */
static long refuse_special_file(const struct node *node, int flags) {
    AUTO_RELEASE struct description *refused = NULL;
    lower_put_origin(node);
    host_open_prepared(0, NULL, flags & O_ACCMODE, 0, &refused);
    return -EACCES;
}

/* Its bytes are copied later, when it is known how many of them are to stay. */
static long prepare_for_writing(struct node *node) {
    if (node->storage == STORAGE_LOWER && is_mirrored(node) && node_has_name(node)) {
        long result = saving_need(parent_of(entry_at(node->first_name)));
        result = result < 0 ? result : attributes_need_all(node);
        if (result < 0) {
            return result;
        }
    }
    if (node->storage == STORAGE_LOWER) {
        node_note_change(node);
    }
    return 0;
}

static long check_existing(struct node *node, int flags) {
    long result = check_type(node, flags);
    if (result < 0 || flags & O_PATH) {
        return result;
    }
    struct file_status status = is_terminal_node(node) ? node_status(node) : node->status;
    result = rights_by_status(node, &status, needed_access(flags), false);
    result = result == 0 && flags & O_NOATIME ? rights_of_owner(node) : result;
    mode_t type = node->status.mode;
    if (result < 0 || S_ISDIR(type) || S_ISFIFO(type) || S_ISSOCK(type)) {
        return result == 0 && S_ISSOCK(type) ? -ENXIO : result;
    }
    if (!S_ISREG(type)) {
        return node->origin.place && !node->is_saved ? refuse_special_file(node, flags) : 0;
    }
    return needed_access(flags) & W_OK ? prepare_for_writing(node) : 0;
}

/* A file that has no name in the upper layer is reached through the description that was named. */
static long reopen_unnamed(const struct open_call *call, const struct node *node) {
    const struct description *start = call->walk->start;
    if (node->storage != STORAGE_UPPER || node_has_name(node) || call->flags & O_PATH || !start ||
        !start->contents) {
        return 0;
    }
    AUTO_RELEASE struct description *contents = NULL;
    request_buffer()[0] = '\0';
    long result =
        host_open_prepared(start->contents, NULL, contents_flags(call->flags), 0, &contents);
    if (result == 0) {
        storage_attach(call->description, contents, false);
    }
    return result;
}

static long attempt_open(void *context) {
    struct open_call *call = context;
    struct found found;
    long result = (call->flags & O_CREAT ? lookup_for_change : lookup_existing)(call->walk, &found);
    if (result < 0) {
        return result;
    }
    call->is_new = !found.node || is_temporary(call->flags);
    if (call->is_new) {
        result = (found.node ? create_unnamed : create_named)(call, &found);
    } else {
        result = check_existing(found.node, call->flags);
        result = result < 0 ? result : reopen_unnamed(call, found.node);
    }
    if (result < 0) {
        return result;
    }
    attach(call->description, found.node, found_name(call->walk, &found));
    open_file_of(call->description)->is_new = call->is_new && !is_temporary(call->flags);
    if (!(call->flags & O_PATH)) {
        events_tell(found.node, found_name(call->walk, &found), IN_OPEN);
    }
    return 0;
}

/* ---- After it ---- */

static long open_regular(const struct open_call *call, struct node *node) {
    struct description *description = call->description;
    bool truncates = call->flags & O_TRUNC && !call->is_new;
    description->kind = KIND_FILE;
    long result = 0;
    if (node->storage == STORAGE_LOWER && needed_access(call->flags) & W_OK) {
        lock_acquire(&node->data_lock);
        result = storage_copy_up(node, truncates ? 0 : UINT64_MAX);
        lock_release(&node->data_lock);
    }
    if (result == 0 && truncates && node->storage == STORAGE_UPPER && !is_writable(description) &&
        !description->contents) {
        result = storage_open_upper(description, O_RDWR);
    }
    if (result == 0 && node->storage == STORAGE_LOWER && read_ahead_open(description)) {
        return 0;
    }
    /* These have to be open before the file can lose its name. */
    if (result == 0 && (node->storage == STORAGE_LOWER || node->storage == STORAGE_UPPER)) {
        struct description *contents;
        result = storage_contents(description, &contents);
    }
    return result == 0 && truncates ? contents_truncate(description, 0) : result;
}

static long open_device(const struct open_call *call, const struct node *node,
                        struct description **opened) {
    enum device device = node->device;
    uint32_t terminal = device == DEVICE_TERMINAL_SLAVE ? node->status.special_minor : 0;
    if (device < DEVICE_TERMINAL) {
        call->description->device = (uint8_t)device;
        call->description->kind = KIND_DEVICE;
        return 0;
    }
    description_release(opened);
    *opened = NULL;
    return terminal_open(device, terminal, kept_flags(call->flags), !(call->flags & O_NOCTTY),
                         opened);
}

long private_open(struct walk *walk, int flags, mode_t mode, struct description **opened) {
    struct open_call call = {.walk = walk, .flags = flags, .mode = mode};
    call.description = *opened = description_create(KIND_PATH, kept_flags(flags));
    long result = *opened ? transaction_run(attempt_open, &call) : -ENFILE;
    if (result == -ENOENT) {
        hiding_note_missing(walk, flags);
    }
    if (result == -EROFS &&
        !walk->start) { /* Fs has the mount as read-only too, and tells the user. */
        description_release(opened);
        *opened = NULL;
        return host_open(walk, flags, mode, opened);
    }
    if (result < 0) {
        return result;
    }
    struct node *node = node_at(call.description->node);
    call.description->tree_entry = is_temporary(flags) ? 0 : tree_index(walk->entry);
    switch (flags & O_PATH ? 0 : node->status.mode & S_IFMT) {
    case S_IFREG:
        return open_regular(&call, node);
    case S_IFDIR:
        call.description->kind = KIND_DIRECTORY;
        return 0;
    case S_IFIFO:
        return fifo_open(call.description, file_identity_of(&node->status),
                         node->origin.place ? walk->path : NULL);
    case S_IFCHR:
        return open_device(&call, node, opened);
    default:
        return 0;
    }
}

static long attempt_open_parent(void *context) {
    const struct parent_call *call = context;
    const struct node *node = node_at(call->walk->start->node);
    long result = is_directory(node) ? rights_to_access(node, X_OK) : -ENOTDIR;
    if (result == 0) {
        struct node *directory = parent_of(entry_at(node->first_name));
        attach(call->parent, directory, 0);
        call->parent->tree_entry = tree_index(node_in_tree(directory));
    }
    return result;
}

long private_open_parent(const struct walk *walk, struct description **parent) {
    *parent = description_create(KIND_PATH, O_PATH);
    return *parent ? transaction_run(attempt_open_parent, &(struct parent_call){walk, *parent})
                   : -ENFILE;
}

long private_create_memfd(const char *name, bool can_be_sealed, struct description **created) {
    *created = description_create(KIND_FILE, O_RDWR | LARGE_FILE_FLAG);
    AUTO_RELEASE struct description *memfd = NULL;
    long result = *created ? regular_create_in_memory(name, can_be_sealed, 0, &memfd) : -ENFILE;
    if (result < 0) {
        return result;
    }
    tables_lock();
    struct node *node = node_create(tree_at(NO_TREE_ENTRY), S_IFREG | 0777, NULL);
    if (node) {
        node->is_unlinkable = true;
        attach(*created, node, 0);
        storage_adopt_memfd(node, memfd);
    }
    result = transaction_finish(node ? 0 : -ENOMEM);
    tables_unlock();
    return result;
}

static void drop_contents(uint16_t *place) {
    uint16_t index = *place;
    *place = 0;
    if (index) {
        description_unreference(description_at(index));
    }
}

void private_close(struct description *description) {
    drop_contents(&description->contents);
    drop_contents(&description->lower_contents);
    struct node *node = node_at(description->node);
    if (!node) {
        return;
    }
    if (description->kind != KIND_PATH) {
        events_tell(node, open_file_of(description)->name,
                    is_writable(description) ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
    }
    JOURNAL_SET(node->opens, node->opens - 1);
    JOURNAL_SET(node->writers, node->writers - (is_writable(description) ? 1 : 0));
    JOURNAL_SET(description->node, 0);
    node_consider_freeing(node);
    transaction_finish(0);
}
