/* Finding, adding, removing and moving names. Linux's rules are kept here, so that plugins need
 * not.
 */
#include "optional/plugins/plugin.h"

#include "fs/stored_files.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A name in a directory, as a request that lacks only its operation. */
struct entry {
    struct file_status parent;
    struct liteshield_request request;
};

static int name_in(const struct file_status *directory, const char *name, size_t length,
                   struct liteshield_request *request) {
    if (!S_ISDIR(directory->mode)) {
        return S_ISLNK(directory->mode) ? -ELOOP : -ENOTDIR;
    }
    if (length >= sizeof request->name) {
        return -ENAMETOOLONG;
    }
    *request =
        (struct liteshield_request){.operation = LITESHIELD_LOOKUP, .node = directory->inode};
    memcpy(request->name, name, length);
    return stored_permit(directory->mode, X_OK);
}

int names_walk(const struct place *place, size_t length, struct file_status *status) {
    struct plugin *plugin = place->mount->plugin;
    const struct handle *start =
        place->start && place->start_length <= length ? place->start : NULL;
    size_t walked = start ? place->start_length : place->mount_length;
    int error = channel_stat(plugin, start ? files_of(start)->node : LITESHIELD_ROOT, status);
    while (!error && walked < length) {
        const char *name = place->path + walked + 1;
        size_t name_length = strcspn(name, "/");
        struct liteshield_request request;
        error = name_in(status, name, name_length, &request);
        error = error ? error : channel_look_up(plugin, &request, status);
        walked += 1 + name_length;
    }
    return error;
}

/* The place is not its mount's root. */
static int find_entry(const struct place *place, struct entry *entry) {
    const char *name = strrchr(place->path, '/') + 1;
    int error = names_walk(place, (size_t)(name - 1 - place->path), &entry->parent);
    error = error ? error : name_in(&entry->parent, name, strlen(name), &entry->request);
    if (error || entry->parent.links == 0) {
        return error ? error : -ENOENT;
    }
    return stored_permit(entry->parent.mode, W_OK);
}

int names_make(const struct place *place, mode_t mode, const char *target, liteshield_node *made) {
    struct entry entry = {.parent = place->status};
    int error =
        place->found ? name_in(&entry.parent, "", 0, &entry.request) : find_entry(place, &entry);
    error = error ? error : stored_permit(entry.parent.mode, W_OK);
    if (error) {
        return error;
    }
    bool inherits = entry.parent.mode & S_ISGID;
    entry.request.operation = LITESHIELD_CREATE;
    entry.request.status = (struct liteshield_status){
        .mode = mode | (inherits && S_ISDIR(mode) ? S_ISGID : 0),
        .uid = stored_usual_owner().uid,
        .gid = inherits ? entry.parent.gid : stored_usual_owner().gid,
    };
    return channel_create(place->mount->plugin, &entry.request, target, made);
}

int plugin_make_node(const struct place *place, mode_t mode) {
    liteshield_node made;
    return names_make(place, mode, NULL, &made);
}

int plugin_make_directory(const struct place *place, mode_t mode) {
    return plugin_make_node(place, S_IFDIR | (mode & (S_ISVTX | 0777)));
}

int plugin_make_symlink(const struct place *place, const char *target) {
    liteshield_node made;
    return *target ? names_make(place, S_IFLNK | 0777, target, &made) : -ENOENT;
}

int plugin_link(const struct place *existing, const struct place *place) {
    struct plugin *plugin = place->mount->plugin;
    struct entry entry;
    int error = find_entry(place, &entry);
    if (error || S_ISDIR(existing->status.mode)) {
        return error ? error : -EPERM;
    }
    struct plugin_file *file = files_find(plugin, existing->status.inode);
    if (existing->status.links == 0 && !(file && file->may_be_linked)) {
        return -ENOENT;
    }
    entry.request.operation = LITESHIELD_LINK;
    entry.request.other = existing->status.inode;
    error = channel_order(plugin, &entry.request);
    if (!error && file) {
        file->may_be_linked = false;
    }
    return error;
}

static int expect_to_lose_name(const struct place *place) {
    struct plugin_file *file = files_add(place->mount->plugin, place->status.inode);
    if (!file) {
        return -ENFILE;
    }
    file->may_be_unlinked = true;
    return 0;
}

static int check_kind(const struct place *place, bool as_directory) {
    if (S_ISDIR(place->status.mode) == as_directory) {
        return 0;
    }
    return as_directory ? -ENOTDIR : -EISDIR;
}

int plugin_remove(const struct place *place, bool directory) {
    struct entry entry;
    int error = find_entry(place, &entry);
    error = error ? error : check_kind(place, directory);
    error = error ? error : expect_to_lose_name(place);
    entry.request.operation = LITESHIELD_REMOVE;
    return error ? error : channel_order(place->mount->plugin, &entry.request);
}

static bool is_above(const struct place *upper, const struct place *lower) {
    return lower->length > upper->length && lower->path[upper->length] == '/' &&
           memcmp(upper->path, lower->path, upper->length) == 0;
}

static int check_names(const struct place *from, const struct place *to, unsigned flags) {
    bool exchange = flags & RENAME_EXCHANGE;
    if (exchange && (flags & RENAME_NOREPLACE || !to->found)) {
        return flags & RENAME_NOREPLACE ? -EINVAL : -ENOENT;
    }
    if (flags & RENAME_NOREPLACE && to->found) {
        return -EEXIST;
    }
    if (is_above(to, from)) {
        return exchange ? -EINVAL : -ENOTEMPTY;
    }
    return is_above(from, to) ? -EINVAL : 0;
}

/* A directory that gets another parent is written to, for its "..". */
static int check_move(const struct place *place, bool changes_parent) {
    return changes_parent && S_ISDIR(place->status.mode) ? stored_permit(place->status.mode, W_OK)
                                                         : 0;
}

static int check_replaced(const struct place *from, const struct place *to, bool exchange,
                          bool changes_parent) {
    if (!to->found || exchange) {
        return to->found ? check_move(to, changes_parent) : 0;
    }
    int error = check_kind(to, S_ISDIR(from->status.mode));
    return error ? error : expect_to_lose_name(to);
}

int plugin_rename(const struct place *from, const struct place *to, unsigned flags) {
    struct entry old;
    struct entry new;
    int error = find_entry(from, &old);
    error = error ? error : find_entry(to, &new);
    error = error ? error : check_names(from, to, flags);
    if (error || (to->found && to->status.inode == from->status.inode)) {
        return error;
    }
    bool exchange = flags & RENAME_EXCHANGE;
    bool changes_parent = old.parent.inode != new.parent.inode;
    error = check_replaced(from, to, exchange, changes_parent);
    error = error ? error : check_move(from, changes_parent);
    old.request.operation = LITESHIELD_RENAME;
    old.request.other = new.parent.inode;
    old.request.flags = exchange;
    memcpy(old.request.new_name, new.request.name, sizeof old.request.new_name);
    return error ? error : channel_order(from->mount->plugin, &old.request);
}
