#include "tree/private/names.h"

#include "tree/layer.h"
#include "tree/private/acl.h"
#include "tree/private/directories.h"
#include "tree/private/events.h"
#include "tree/private/hiding.h"
#include "tree/private/lower.h"
#include "tree/private/mirror.h"
#include "tree/private/rights.h"
#include "tree/private/saving.h"

#include <stdio.h>
#include <unistd.h>

struct name_call {
    struct walk *walk;
    struct walk *second;
    mode_t mode;
    const struct path *link_target;
    unsigned flags;
};

static void touch(struct node *directory) {
    directory->lacks_times = directory->is_saved;
    directory->status.modified = directory->status.changed = time_now();
}

static void count_link(struct node *node, int change) {
    JOURNAL_SET(node->status.links, node->status.links + (uint32_t)change);
}

/* All that /dev takes is a socket, as a syslog daemon binds /dev/log. */
static bool is_socket_in_dev(const struct node *directory, mode_t mode) {
    return node_mount(directory)->kind == TREE_DEVICES && is_root_node(directory) && S_ISSOCK(mode);
}

/* Gives 0 if the directory's names may change. `removed` is the file that loses one, or NULL. */
static long check_change(const struct node *directory, const struct node *removed) {
    bool is_fixed = !removed || !is_socket_in_dev(directory, removed->status.mode);
    if (node_mount(directory)->kind == TREE_DEVICES && is_fixed) {
        return -EROFS;
    }
    return node_has_name(directory) ? rights_to_change_names(directory, removed) : -ENOENT;
}

/* ---- Adding ---- */

long names_check_creation(const struct found *found) {
    long result = check_change(found->directory, NULL);
    result = result < 0 ? result : attributes_need_all(found->directory);
    return result < 0 ? result : saving_need(found->directory);
}

static long add(struct found *found, struct node *node) {
    found->entry = directory_add(found->directory, found->name, found->length, node);
    if (!found->entry) {
        return -ENOSPC;
    }
    found->node = node;
    node_count_subdirectory(found->directory, node, 1);
    if (!is_directory(node)) {
        count_link(node, 1);
    }
    return 0;
}

long names_create(struct found *found, mode_t mode) {
    struct node *node = node_create(node_mount(found->directory), mode, found->directory);
    if (!node) {
        return -ENOSPC;
    }
    node_count_as_changed(node);
    long result = add(found, node);
    return result < 0 ? result : acl_inherit(node, found->directory);
}

void names_note_added(const struct found *found) {
    touch(found->directory);
    events_tell_name(found->directory, is_directory(found->node), IN_CREATE, 0, found->name,
                     found->length);
}

static long find_free_name(struct walk *walk, mode_t type, struct found *found) {
    long result = lookup_for_change(walk, found);
    if (result < 0 || found->node) {
        return result < 0 ? result : -EEXIST;
    }
    result =
        walk->trailing_slash && !S_ISDIR(type) ? -ENOENT : hiding_check_new_name(found, type, -1);
    if (result == 0 && is_socket_in_dev(found->directory, type)) {
        return rights_to_change_names(found->directory, NULL);
    }
    return result < 0 ? result : names_check_creation(found);
}

static long attempt_make(void *context) {
    const struct name_call *call = context;
    const struct path *target = call->link_target;
    struct found found;
    long result = find_free_name(call->walk, call->mode, &found);
    mode_t kept_bits = S_ISDIR(call->mode) ? S_IFMT | 01777 : S_IFMT | 07777;
    result = result < 0 ? result : names_create(&found, call->mode & kept_bits);
    if (result == 0 && target) {
        found.node->status.size = target->length;
        found.node->data = heap_take_text(target->text, target->length);
        result = found.node->data.place ? 0 : -ENOSPC;
    }
    result = result < 0 ? result : mirror_make(found.entry, 0, NULL);
    if (result == 0) {
        names_note_added(&found);
    }
    return result;
}

long private_make(struct walk *walk, mode_t mode, const struct path *link_target) {
    struct name_call call = {.walk = walk, .mode = mode, .link_target = link_target};
    long result = transaction_run(attempt_make, &call);
    /* Fs has the mount as read-only too, and tells the user why. */
    return result == -EROFS && !walk->start ? host_layer.make(walk, mode, link_target) : result;
}

static long attempt_link(void *context) {
    const struct name_call *call = context;
    struct found existing;
    struct found added;
    long result = lookup_existing(call->walk, &existing);
    result = result < 0 ? result : find_free_name(call->second, S_IFREG, &added);
    if (result < 0 || is_directory(existing.node)) {
        return result < 0 ? result : -EPERM;
    }
    struct node *node = existing.node;
    bool is_unnamed = !node->first_name;
    if (is_unnamed ? node->is_unlinkable : !node_has_name(node)) {
        return -ENOENT;
    }
    result = saving_need(node);
    if (result < 0) {
        return result;
    }
    node_note_change(node);
    result = add(&added, node);
    const struct description *contents =
        is_unnamed ? description_at(call->walk->start->contents) : NULL;
    result = result < 0 ? result : mirror_link(added.entry, contents);
    if (result == 0) {
        events_tell_itself(node, IN_ATTRIB);
        names_note_added(&added);
    }
    return result;
}

long private_link(struct walk *existing, struct walk *added) {
    return transaction_run(attempt_link, &(struct name_call){.walk = existing, .second = added});
}

/* ---- Removing ---- */

/* A hidden file of an overlay is not listed, and must not go with its directory. */
static long check_empty(const struct walk *walk, struct node *directory) {
    long result = lower_need_names(directory);
    bool hides = walk->entry && walk->mount->kind == TREE_OVERLAY;
    return result == 0 && (directory->entry_count > 0 || hides) ? -ENOTEMPTY : result;
}

static void take_name_away(const struct found *found) {
    struct node *node = found->node;
    node_note_change(node);
    node_count_subdirectory(found->directory, node, -1);
    if (is_directory(node)) {
        JOURNAL_SET(node->status.links, 0);
    } else {
        count_link(node, -1);
    }
    directory_remove(found->directory, found->entry);
}

static long check_removal(const struct walk *walk, const struct found *found, bool directory) {
    if (!found->node) {
        return -ENOENT;
    }
    if (!found->directory) {
        return directory ? -EBUSY : -EISDIR;
    }
    if (walk->trailing_slash && !directory) {
        return is_directory(found->node) ? -EISDIR : -ENOTDIR;
    }
    long result = check_change(found->directory, found->node);
    if (result < 0) {
        return result;
    }
    if (!directory) {
        return is_directory(found->node) ? -EISDIR : 0;
    }
    return is_directory(found->node) ? check_empty(walk, found->node) : -ENOTDIR;
}

static long attempt_remove(void *context) {
    const struct name_call *call = context;
    struct found found;
    long result = lookup_for_change(call->walk, &found);
    result = result < 0 ? result : check_removal(call->walk, &found, call->flags & AT_REMOVEDIR);
    result = result < 0 ? result : saving_need(found.directory);
    result = result < 0 ? result : mirror_prepare_removal(&found);
    if (result < 0) {
        return result;
    }
    take_name_away(&found);
    result = mirror_finish(found.directory);
    if (result < 0) {
        return result;
    }
    touch(found.directory);
    if (!is_directory(found.node)) {
        events_tell_itself(found.node, IN_ATTRIB);
    }
    bool was_directory = is_directory(found.node);
    transaction_finish(0); /* Linux tells of the file's own end first. */
    events_tell_name(found.directory, was_directory, IN_DELETE, 0, found.name, found.length);
    return 0;
}

long private_remove(struct walk *walk, bool directory) {
    return transaction_run(
        attempt_remove, &(struct name_call){.walk = walk, .flags = directory ? AT_REMOVEDIR : 0});
}

/* ---- Renaming ---- */

static bool is_within(const struct node *directory, const struct node *ancestor) {
    while (directory && directory != ancestor) {
        directory = directory->first_name ? parent_of(entry_at(directory->first_name)) : NULL;
    }
    return directory != NULL;
}

static long check_paths(const struct name_call *call, const struct found *from,
                        const struct found *to) {
    bool exchanges = call->flags & RENAME_EXCHANGE;
    if (!from->node || (exchanges && !to->node) ||
        (to->directory && !node_has_name(to->directory))) {
        return -ENOENT;
    }
    /* Moving a directory above a mount would carry it out from under that. */
    if (call->walk->entry || call->second->entry || !from->directory || !to->directory) {
        return -EBUSY;
    }
    if (call->flags & RENAME_NOREPLACE && to->node) {
        return -EEXIST;
    }
    const struct node *at_target = exchanges ? to->node : from->node;
    if ((call->walk->trailing_slash && !is_directory(from->node)) ||
        (call->second->trailing_slash && !is_directory(at_target))) {
        return -ENOTDIR;
    }
    if (is_within(to->directory, from->node)) {
        return -EINVAL;
    }
    if (to->node && is_within(from->directory, to->node)) {
        return exchanges ? -EINVAL : -ENOTEMPTY;
    }
    return 0;
}

/* A directory that gets another parent has its `..` changed. */
static long check_move(const struct found *moved, const struct found *to) {
    bool changes_parent = is_directory(moved->node) && moved->directory != to->directory;
    return changes_parent ? rights_to_access(moved->node, W_OK) : 0;
}

static long check_rename(const struct name_call *call, const struct found *from,
                         const struct found *to) {
    long result = check_change(from->directory, from->node);
    result = result < 0 ? result : check_change(to->directory, to->node);
    if (result == 0 && call->flags & RENAME_EXCHANGE) {
        result = check_move(from, to);
        return result < 0 ? result : check_move(to, from);
    }
    if (result == 0 && to->node && is_directory(from->node) != is_directory(to->node)) {
        return is_directory(from->node) ? -ENOTDIR : -EISDIR;
    }
    result = result < 0 ? result : check_move(from, to);
    return result == 0 && to->node && is_directory(to->node) ? check_empty(call->second, to->node)
                                                             : result;
}

/* Gives the node of `moved` the name of `to` as well. An open file goes by its newest name. */
static bool add_as(const struct found *moved, const struct found *to) {
    struct entry *entry = directory_add(to->directory, to->name, to->length, moved->node);
    if (entry) {
        entry->covers_lower =
            to->entry ? to->entry->covers_lower : to->directory->origin.place != 0;
        node_count_subdirectory(to->directory, moved->node, 1);
        node_count_subdirectory(moved->directory, moved->node, -1);
    }
    return entry != NULL;
}

static long move_in_memory(const struct found *from, const struct found *to, bool exchanges) {
    if (!add_as(from, to) || (exchanges && !add_as(to, from))) {
        return -ENOSPC;
    }
    directory_remove(from->directory, from->entry);
    if (exchanges) {
        directory_remove(to->directory, to->entry);
    } else if (to->node) {
        take_name_away(to);
    }
    return 0;
}

static void note_move(const struct found *from, const struct found *to) {
    uint32_t cookie = ++private_files()->last_cookie;
    node_note_change(from->node);
    touch(from->directory);
    events_tell_name(from->directory, is_directory(from->node), IN_MOVED_FROM, cookie, from->name,
                     from->length);
    events_tell_name(to->directory, is_directory(from->node), IN_MOVED_TO, cookie, to->name,
                     to->length);
}

static long attempt_rename(void *context) {
    const struct name_call *call = context;
    bool exchanges = call->flags & RENAME_EXCHANGE;
    struct found from;
    struct found to;
    long result = lookup_for_change(call->walk, &from);
    result = result < 0 ? result : lookup_for_change(call->second, &to);
    result = result < 0 ? result : check_paths(call, &from, &to);
    if (result < 0 || from.node == to.node) {
        return result;
    }
    result = check_rename(call, &from, &to);
    result = result < 0 ? result : hiding_check_move(&from, &to);
    result = result < 0 || !exchanges ? result : hiding_check_move(&to, &from);
    result = result < 0 ? result : saving_need_all(from.node);
    if (result == 0) {
        result = exchanges ? saving_need_all(to.node) : saving_need(to.directory);
    }
    result = result < 0 ? result : mirror_prepare_rename(&from, &to, call->flags);
    result = result < 0 ? result : move_in_memory(&from, &to, exchanges);
    result = result < 0 ? result : mirror_finish(from.directory);
    if (result < 0) {
        return result;
    }
    touch(to.directory);
    note_move(&from, &to);
    if (to.node && !exchanges) {
        events_tell_itself(to.node, IN_ATTRIB);
    }
    events_tell_itself(from.node, IN_MOVE_SELF);
    if (exchanges) {
        note_move(&to, &from);
        events_tell_itself(to.node, IN_MOVE_SELF);
    }
    return 0;
}

long private_rename(struct walk *from, struct walk *to, unsigned flags) {
    return transaction_run(attempt_rename,
                           &(struct name_call){.walk = from, .second = to, .flags = flags});
}
