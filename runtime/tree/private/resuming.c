/* Nothing else runs yet, so nodes stay where they are, and most of this needs no lock. */
#include "tree/private/resuming.h"

#include "stubs.h"
#include "tree/host/messages.h"
#include "tree/host/opening.h"
#include "tree/private/acl.h"
#include "tree/private/directories.h"
#include "tree/private/lower.h"
#include "tree/private/marks.h"
#include "tree/private/mirror.h"
#include "tree/private/roots.h"
#include "tree/private/storage.h"

#include <stdio.h>

enum {
    CHAIN_COUNT = 16384,
    LISTING_SIZE = 32 * 1024,
    SECTOR_SIZE = 512,
};

/* Above those of the lower layer and of new files. The host's own number follows. */
static const uint64_t first_resumed_inode = 3ULL << 46;

/* Its lists run through `next_free`, which a node in use does not need. */
struct resuming {
    uint32_t waiting;             /* directories whose names are still to be read */
    uint32_t opened_up;           /* directories that are closed to their owner, deepest first */
    uint32_t linked[CHAIN_COUNT]; /* files with several names, by inode */
    _Alignas(struct directory_record) char records[LISTING_SIZE];
    char attributes[XATTR_LIST_MAX]; /* their names */

    /* The file at hand */
    char path[PATH_MAX];
    char target[PATH_MAX];
    struct node *directory;
    const char *name;
    struct file_status status;
    bool is_opaque;
    struct node *node;
};

static void push(uint32_t *list, struct node *node) {
    node->next_free = *list;
    *list = node_id(node);
}

static struct node *pop(uint32_t *list) {
    struct node *node = node_at(*list);
    *list = node ? node->next_free : 0;
    return node;
}

/* ---- Requests about the file at hand ---- */

static int64_t put(const struct resuming *state) {
    memcpy(request_buffer(), state->path, strlen(state->path) + 1);
    return CHANGES_BASE;
}

static long look(struct resuming *state) {
    long result = fs_look(put(state), AT_SYMLINK_NOFOLLOW | FS_WANTS_TARGET);
    state->status = last_reply()->status;
    if (result == 0 && S_ISLNK(state->status.mode)) {
        state->status.size = smaller(last_reply()->target_length, PATH_MAX - 1);
        memcpy(state->target, last_reply()->target, state->status.size);
    }
    return result;
}

static long use_attribute(const struct resuming *state, unsigned kind, const char *name) {
    struct attribute_call call = {.kind = kind, .size = XATTR_SIZE_MAX};
    struct text text = text_in(call.name, sizeof call.name);
    text_add(&text, name);
    return host_use_attribute_prepared(put(state), AT_SYMLINK_NOFOLLOW, &call);
}

static bool is_closed(mode_t mode) {
    mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    return (S_ISDIR(mode) || S_ISREG(mode)) && (mode & needed) != needed;
}

/* Lends the owner what it takes to read the file, if the workload took that away. */
static long open_up(const struct resuming *state) {
    mode_t mode = state->status.mode;
    mode_t opened = S_ISDIR(mode) ? (mode & 07777) | S_IRUSR | S_IXUSR : (mode & 01777) | S_IRUSR;
    return is_closed(mode) ? fs_change_mode(put(state), 0, opened) : 0;
}

static long close_again(const struct node *node) {
    return is_closed(node->status.mode)
               ? fs_change_mode(marks_put_node(node, CHANGES_BASE), 0, mode_on_host(node))
               : 0;
}

/* ---- Extended attributes ---- */

static long store(struct node *node, const char *name, struct attribute_value value) {
    tables_lock();
    long result = transaction_finish(attributes_store(node, name, value));
    tables_unlock();
    return result;
}

static void take_status_mark(struct node *node, struct attribute_value value) {
    const struct status_mark *mark = value.bytes;
    if (value.size != sizeof *mark) {
        return;
    }
    node->status.uid = mark->owner.uid;
    node->status.gid = mark->owner.gid;
    uint32_t searchable = is_directory(node) ? S_IXUSR : 0;
    if ((((mark->mode | searchable) ^ node->status.mode) & 0777) == 0) {
        node->status.mode = (node->status.mode & S_IFMT) | (mark->mode & 07777);
    }
}

/* The name that an attribute has in memory, or NULL if it is only the overlay's own. */
static const char *name_in_memory(const char *name) {
    if (text_equals(name, ACCESS_ACL_MARK)) {
        return XATTR_NAME_POSIX_ACL_ACCESS;
    }
    if (text_equals(name, DEFAULT_ACL_MARK)) {
        return XATTR_NAME_POSIX_ACL_DEFAULT;
    }
    return text_starts_with(name, OVERLAY_ATTRIBUTE_PREFIX) ? NULL : name;
}

static long take_attribute(struct resuming *state, const char *name) {
    bool is_status = text_equals(name, STATUS_MARK);
    const char *kept_as = name_in_memory(name);
    long size = is_status || kept_as ? use_attribute(state, ATTRIBUTE_GET, name) : 0;
    if (size < 0) {
        return size;
    }
    struct attribute_value value = {request_buffer(), (size_t)size};
    state->node->has_marks |= is_status || (kept_as && kept_as != name);
    if (is_status) {
        take_status_mark(state->node, value);
    }
    return kept_as ? store(state->node, kept_as, value) : 0;
}

/* Linux wrote it. It would go out of step with the list in memory, so a mark takes its place. */
static long take_real_acl(struct resuming *state, const char *name) {
    long result = take_attribute(state, name);
    tables_lock();
    result = result < 0 ? result : marks_write(state->node, CHANGES_BASE);
    tables_unlock();
    result = result < 0 ? result : open_up(state);
    result = result < 0 ? result : use_attribute(state, ATTRIBUTE_REMOVE, name);
    return result == -EOPNOTSUPP ? 0 : result; /* Fs leaves a set-ID file's alone. */
}

static long take_attributes(struct resuming *state) {
    long size = can_have_marks(state->node) ? use_attribute(state, ATTRIBUTE_LIST, "") : 0;
    if (size <= 0) {
        return size == -EOPNOTSUPP ? 0 : size;
    }
    const char *names = memcpy(state->attributes, request_buffer(), (size_t)size);
    long result = 0;
    for (const char *name = names; name < names + size && result == 0; name += strlen(name) + 1) {
        result = acl_is_named(name) ? 0 : take_attribute(state, name);
    }
    for (const char *name = names; name < names + size && result == 0; name += strlen(name) + 1) {
        result = acl_is_named(name) ? take_real_acl(state, name) : 0;
    }
    return result;
}

/* ---- Nodes ---- */

static bool is_whiteout(const struct file_status *status) {
    return S_ISCHR(status->mode) || S_ISBLK(status->mode); /* No other device can be made there. */
}

static void take_status(struct node *node, const struct file_status *saved) {
    struct file_status *status = &node->status;
    status->mode = saved->mode;
    status->accessed = saved->accessed;
    status->modified = saved->modified;
    status->changed = saved->changed;
    node->is_saved = true;
    if (!is_root_node(node)) { /* That keeps the source's owner and attributes. */
        status->uid = saved->uid;
        status->gid = saved->gid;
        status->is_foreign = node->lacks_attributes = false;
    }
}

static uint64_t inode_for(const struct file_status *saved) {
    return first_resumed_inode | saved->inode;
}

static uint32_t *chain_for(struct resuming *state) {
    return &state->linked[state->status.inode % CHAIN_COUNT];
}

static struct node *find_linked(struct resuming *state) {
    struct node *node = S_ISDIR(state->status.mode) ? NULL : node_at(*chain_for(state));
    while (node && node->status.inode != inode_for(&state->status)) {
        node = node_at(node->next_free);
    }
    return node;
}

static struct node *create(struct resuming *state) {
    const struct file_status *saved = &state->status;
    struct node *node = node_create(node_mount(state->directory), saved->mode, NULL);
    if (!node) {
        return NULL;
    }
    node->status.inode = inode_for(saved);
    node->status.size = saved->size;
    node->status.born = saved->born;
    if (S_ISREG(saved->mode)) {
        node->storage = STORAGE_UPPER;
        node->is_sparse = saved->blocks * SECTOR_SIZE < saved->size;
        if (storage_charge(node, smaller(saved->size, saved->blocks * SECTOR_SIZE)) < 0) {
            return NULL;
        }
    }
    if (S_ISLNK(saved->mode)) {
        node->data = heap_take_text(state->target, saved->size);
    }
    if (!S_ISDIR(saved->mode) && saved->links > 1) {
        push(chain_for(state), node);
    }
    return S_ISLNK(saved->mode) && !node->data.place ? NULL : node;
}

static long add(struct resuming *state, bool covers_lower) {
    struct node *linked = find_linked(state);
    struct node *node = linked ? linked : create(state);
    struct entry *entry =
        node ? directory_add(state->directory, state->name, strlen(state->name), node) : NULL;
    if (!entry) {
        return -ENOSPC;
    }
    entry->covers_lower = covers_lower;
    node->status.links += is_directory(node) ? 0 : 1;
    node_count_subdirectory(state->directory, node, 1);
    state->node = linked ? NULL : node;
    return 0;
}

static bool leads_to_mount(const struct resuming *state) {
    const struct tree_entry *directory = node_in_tree(state->directory);
    return directory && tree_child(directory, state->name, strlen(state->name));
}

/* Sets `node` to the one that is still to be described, if there is one. */
static long attempt_place(void *context) {
    struct resuming *state = context;
    struct node *directory = state->directory;
    long result = lower_need_names(directory);
    struct entry *entry = directory_find(directory, state->name, strlen(state->name));
    struct node *lower = entry ? node_at(entry->node) : NULL;
    result = result < 0 || !lower ? result : lower_need_status(lower);
    if (result < 0) {
        return result;
    }
    bool merges = lower && is_directory(lower) && S_ISDIR(state->status.mode) && !state->is_opaque;
    state->node = merges ? lower : NULL;
    if (merges) {
        return 0;
    }
    if (lower && is_directory(lower) && leads_to_mount(state)) {
        return -EBUSY;
    }
    result = is_whiteout(&state->status) ? 0 : add(state, lower != NULL);
    if (result == 0 && lower) {
        node_count_subdirectory(directory, lower, -1);
        directory_remove(directory, entry);
    }
    return result;
}

static long describe(struct resuming *state) {
    take_status(state->node, &state->status);
    long result = take_attributes(state);
    if (result == 0 && is_directory(state->node)) {
        push(&state->waiting, state->node);
        return 0;
    }
    return result < 0 ? result : close_again(state->node);
}

static long find_opacity(struct resuming *state) {
    long size = S_ISDIR(state->status.mode)
                    ? use_attribute(state, ATTRIBUTE_GET, OVERLAY_ATTRIBUTE_PREFIX "opaque")
                    : 0;
    state->is_opaque = size == 1 && request_buffer()[0] == 'y';
    return size < 0 && size != -ENODATA && size != -EOPNOTSUPP ? size : 0;
}

static long take_name(struct resuming *state, size_t directory_length) {
    struct text path = {state->path, sizeof state->path, directory_length};
    text_add(&path, "/");
    text_add(&path, state->name);
    if (path.length < directory_length + 1 + strlen(state->name)) {
        return -ENAMETOOLONG;
    }
    long result = look(state);
    if (result == 0 && !find_linked(state)) {
        result = open_up(state);
    }
    result = result < 0 ? result : find_opacity(state);
    result = result < 0 ? result : transaction_run(attempt_place, state);
    return result < 0 || !state->node ? result : describe(state);
}

/* ---- Directories ---- */

static long take_names(struct resuming *state, struct node *directory) {
    AUTO_RELEASE struct description *upper = NULL;
    long length = node_path(directory, 0, state->path);
    long result =
        length < 0 ? length : host_open_prepared(put(state), NULL, O_DIRECTORY, 0, &upper);
    state->directory = directory;
    for (int64_t position = 0; result == 0;) {
        long size = fs_list(index_of(upper), sizeof state->records, position);
        if (size <= 0) {
            return size;
        }
        memcpy(state->records, request_buffer(), (size_t)size);
        for (long offset = 0; offset < size && result == 0;) {
            const struct directory_record *record = (const void *)(state->records + offset);
            offset += record->length;
            position = record->next;
            state->name = record->name;
            if (!text_equals(record->name, ".") && !text_equals(record->name, "..")) {
                result = take_name(state, (size_t)length);
            }
        }
    }
    return result;
}

static long attempt_root(void *context) {
    struct node *root = root_of(context);
    long result = root ? lower_need_status(root) : -ENOSPC;
    return result < 0 ? result : attributes_need_all(root);
}

static long resume_mount(struct resuming *state, const struct tree_entry *mount) {
    memset(state, 0, offsetof(struct resuming, records));
    memcpy(state->path, tree_path(mount), mount->path_length + 1U);
    long result = transaction_run(attempt_root, (void *)mount);
    state->node = node_at(mount_state(mount)->root);
    result = result < 0 ? result : look(state);
    result = result < 0 ? result : open_up(state);
    result = result < 0 ? result : describe(state);
    for (struct node *directory; result == 0 && (directory = pop(&state->waiting));) {
        result = take_names(state, directory);
        push(&state->opened_up, directory);
    }
    while (state->waiting) {
        push(&state->opened_up, pop(&state->waiting));
    }
    for (const struct node *directory; (directory = pop(&state->opened_up));) {
        long closed = close_again(directory);
        result = result < 0 ? result : closed;
    }
    return result;
}

static _Noreturn void fail_at(const char *path, long error) {
    char cause[PATH_MAX];
    struct text text = text_in(cause, sizeof cause);
    text_add(&text, "cannot resume the changes: ");
    if (error == -EBUSY) {
        text_add(&text, "the policy mounts or hides a path in a folder that they remove: ");
    } else if (error == -ENOSPC) {
        text_add(&text, "they do not fit in the overlay's size, or in memory: ");
    } else {
        text_add(&text, "errno ");
        text_add_number(&text, (uint64_t)-error, 10);
        text_add(&text, " at ");
    }
    for (const char *next = path; *next; next++) { /* A workload chose these names. */
        text_add_bytes(&text, *next >= ' ' && *next <= '~' ? next : "?", 1);
    }
    runtime_fail(cause);
}

static void resume_or_fail(const struct tree_entry *mount) {
    tables_lock();
    struct block block = heap_take(sizeof(struct resuming));
    transaction_finish(0);
    tables_unlock();
    if (!block.place) {
        fail_at(tree_path(mount), -ENOMEM);
    }
    struct resuming *state = heap_at(block.place);
    long result = resume_mount(state, mount);
    if (result < 0) {
        fail_at(state->path, result);
    }
    tables_lock();
    heap_give(block);
    transaction_finish(0);
    tables_unlock();
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's longest path
static void resume_beneath(const struct tree_entry *entry) {
    if (entry->keeps_changes) {
        resume_or_fail(entry);
    }
    for (uint32_t index = entry->first_child; index; index = tree_at(index)->sibling) {
        resume_beneath(tree_at(index));
    }
}

void resume_changes(void) {
    resume_beneath(tree_at(ROOT_TREE_ENTRY));
}
