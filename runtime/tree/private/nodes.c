#include "tree/private/nodes.h"

#include "clock.h"
#include "files/descriptions.h"
#include "process/credentials.h"
#include "tree/private/directories.h"
#include "tree/private/events.h"

enum {
    MEMFD_MINOR = 1
};

/* Those of an overlay's lower layer stay as they are, and its new ones must not meet them. */
static const uint64_t first_overlay_inode = 1ULL << 47;

struct file_time time_now(void) {
    int64_t now = clock_now(CLOCK_REALTIME);
    return (struct file_time){now / NANOS_PER_SECOND, now % NANOS_PER_SECOND};
}

/* Both are those of Linux's tmpfs. */
static uint64_t half_of_memory(void) {
    return shared->boot.host_memory / 2;
}

uint64_t mount_size_limit(const struct tree_entry *mount) {
    if ((mount->keeps_changes && !mount->size) || !is_private_mount(mount)) {
        return UINT64_MAX;
    }
    return page_ceiling(mount->size ? mount->size : half_of_memory());
}

uint64_t mount_node_limit(void) {
    return half_of_memory() / PAGE_BYTES;
}

static struct node *take_node(void) {
    struct node *node = node_at(private_files()->first_free_node);
    if (!node) {
        return node_at(heap_take(sizeof *node).place);
    }
    journal_save(&node->next_free, sizeof node->next_free);
    JOURNAL_SET(private_files()->first_free_node, node->next_free);
    return node;
}

static uint32_t next_serial(void) {
    uint32_t *last = &private_files()->last_serial;
    *last = *last == UINT32_MAX ? 1 : *last + 1;
    return *last;
}

static uint64_t inode_for(const struct tree_entry *mount, uint32_t serial) {
    return mount->kind == TREE_OVERLAY ? first_overlay_inode + serial : serial;
}

static void inherit_group(struct file_status *status, const struct node *parent) {
    if (parent && parent->status.mode & S_ISGID) {
        status->gid = parent->status.gid;
        status->mode |= S_ISDIR(status->mode) ? S_ISGID : 0;
    }
}

struct node *node_create(const struct tree_entry *mount, mode_t mode, const struct node *parent) {
    struct private_mount *state = mount_state(mount);
    struct node *node = state->node_count < mount_node_limit() ? take_node() : NULL;
    if (!node) {
        return NULL;
    }
    JOURNAL_SET(state->node_count, state->node_count + 1);
    struct file_time now = time_now();
    uint32_t serial = next_serial();
    *node = (struct node){
        .mount = tree_index(mount),
        .status = {.inode = inode_for(mount, serial),
                   .mode = mode,
                   .size = S_ISDIR(mode) ? PAGE_BYTES : 0,
                   .links = S_ISDIR(mode) ? 2 : 0,
                   .uid = current_credentials()->user.file,
                   .gid = current_credentials()->group.file,
                   .block_size = PAGE_BYTES,
                   .has_birth_time = true,
                   .device_minor = is_private_mount(mount) ? mount->device_minor : MEMFD_MINOR,
                   .accessed = now,
                   .modified = now,
                   .changed = now,
                   .born = now},
    };
    inherit_group(&node->status, parent);
    JOURNAL_SET(node->serial, serial);
    return node;
}

void node_consider_freeing(struct node *node) {
    if (node->opens == 0 && !node_has_name(node)) {
        JOURNAL_SET(private_files()->orphan, node_id(node));
    }
}

static void give_blocks(const struct node *node) {
    heap_give(node->data);
    heap_give(node->origin);
    heap_give(node->attributes);
    if (S_ISREG(node->status.mode)) {
        heap_give(node->spare);
    }
    if (node->first_name) {
        entry_free(entry_at(node->first_name));
    }
}

static void free_node(struct node *node) {
    struct node *parent = is_directory(node) ? parent_of(entry_at(node->first_name)) : NULL;
    struct private_mount *state = mount_state(node_mount(node));
    events_tell_itself(node, IN_DELETE_SELF);
    give_blocks(node);
    if (node->is_changed && !node->origin.place) { /* The removal of any other is a change too. */
        mount_count_changes(node_mount(node), -1);
    }
    JOURNAL_SET(node->serial, 0);
    JOURNAL_SET(node->next_free, private_files()->first_free_node);
    JOURNAL_SET(private_files()->first_free_node, node_id(node));
    JOURNAL_SET(state->node_count, state->node_count - 1);
    JOURNAL_SET(private_files()->orphan, 0);
    if (parent) { /* A removed directory has kept it for its `..`. */
        JOURNAL_SET(parent->opens, parent->opens - 1);
        node_consider_freeing(parent);
    }
    journal_commit();
    state->charged -= node->charged;
    if (node->holder) {
        private_files()->memfd_count--;
        description_unpin(description_at(node->holder));
    }
}

void nodes_free_orphan(void) {
    while (private_files()->orphan) {
        free_node(node_at(private_files()->orphan));
    }
}

void mount_count_changes(const struct tree_entry *mount, int added) {
    struct private_mount *state = mount_state(mount);
    if (mount->kind != TREE_OVERLAY) {
        return;
    }
    uint32_t bit = mount->plan_index % CHANGED_OVERLAY_BITS;
    uint64_t *word = (uint64_t *)&shared->reports.changed_overlays[bit / 64];
    JOURNAL_SET(state->change_count, state->change_count + (uint32_t)added);
    JOURNAL_SET(*word, state->change_count ? *word | bit_of(bit) : *word & ~bit_of(bit));
}

void node_count_as_changed(struct node *node) {
    if (!node->is_changed && !private_files()->is_setting_up) {
        JOURNAL_SET(node->is_changed, true);
        mount_count_changes(node_mount(node), 1);
    }
}

/* The lower layer's other names for the file do not see the change, so it becomes another file. */
void node_note_change(struct node *node) {
    if (!node->is_changed && node->origin.place && !is_directory(node) && node->status.links > 1) {
        node->status.links = node_has_name(node) ? 1 : 0;
        node->status.inode = inode_for(node_mount(node), node->serial);
    }
    node_count_as_changed(node);
    node->status.changed = time_now();
}

struct entry *node_name(const struct node *node, uint32_t name) {
    for (uint32_t id = node->first_name; id && name; id = entry_at(id)->next_name) {
        if (id == name) {
            return entry_at(id);
        }
    }
    return entry_at(node->first_name);
}

/* Builds the path backwards, from `end`. Returns where it starts, or NULL if it does not fit. */
static char *prepend(const char *limit, char *end, const char *text, size_t length) {
    return end && length <= (size_t)(end - limit) ? memcpy(end - length, text, length) : NULL;
}

long node_path(const struct node *node, uint32_t name, char path[PATH_MAX]) {
    const struct tree_entry *mount = node_mount(node);
    char *end = path + PATH_MAX - 1;
    char *start = end;
    for (const struct entry *entry = node_name(node, name); entry && start;) {
        start = prepend(path, prepend(path, start, entry->name, entry->length), "/", 1);
        const struct node *parent = parent_of(entry);
        entry = parent ? entry_at(parent->first_name) : NULL;
    }
    start = prepend(path, start, tree_path(mount), mount->path_length);
    if (!start) {
        return -ENAMETOOLONG;
    }
    size_t length = (size_t)(end - start);
    for (size_t i = 0; i < length; i++) {
        path[i] = start[i];
    }
    path[length] = '\0';
    return (long)length;
}

const struct tree_entry *node_in_tree(const struct node *directory) {
    const struct tree_entry *entry = node_mount(directory);
    if (is_root_node(directory)) {
        return entry;
    }
    char path[PATH_MAX];
    long length =
        entry->first_child && node_has_name(directory) ? node_path(directory, 0, path) : -1;
    for (long start = entry->path_length, end; entry && start < length; start = end) {
        for (end = start + 1; end < length && path[end] != '/'; end++) {
        }
        entry = tree_child(entry, path + start + 1, (size_t)(end - start - 1));
    }
    return length < 0 ? NULL : entry;
}

/* Some file systems give every directory one link, and a lower layer's count then stays so. */
void node_count_subdirectory(struct node *directory, const struct node *node, int change) {
    if (is_directory(node) && directory->status.links > (change < 0 ? 2U : 1U)) {
        JOURNAL_SET(directory->status.links, directory->status.links + (uint32_t)change);
    }
}
