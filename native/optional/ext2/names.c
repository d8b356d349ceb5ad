/*
 * Adding, removing and moving names. Each step reaches the image before the next, in an order that
 * leaves e2fsck only counts to correct: a file gets its new name before it loses the old one.
 */
#include "optional/ext2/ext2.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_LINKS = 32000,
    DEEPEST_DIRECTORY = 1 << 16,
    OWN_COOKIES = 1 << 30, /* The host counts its own from 1. */
};

/* A name in a directory, and the inode that has it, if any. */
struct entry {
    struct inode parent;
    const char *name;
    bool exists;
    struct inode inode;
};

static bool is_directory(const struct inode *inode) {
    return S_ISDIR(inode->disk.i_mode);
}

/* The place is not its mount's root. */
static int find_entry(const struct place *place, struct entry *entry) {
    *entry = (struct entry){.name = strrchr(place->path, '/') + 1};
    int error = volume_check_changeable(place->mount->volume);
    error = error ? error
                  : directory_walk(place, (size_t)(entry->name - 1 - place->path), &entry->parent);
    if (error || !is_directory(&entry->parent)) {
        return error ? error : -ENOTDIR;
    }
    if (entry->parent.disk.i_links_count == 0) {
        return -ENOENT;
    }
    error = inode_permit(&entry->parent, W_OK | X_OK);
    error = error ? error
                  : directory_find(&entry->parent, entry->name, strlen(entry->name), &entry->inode);
    entry->exists = !error;
    return error == -ENOENT ? 0 : error;
}

static int find_free_entry(const struct place *place, struct entry *entry) {
    int error = find_entry(place, entry);
    return error || !entry->exists ? error : -EEXIST;
}

/* ext4 gives a directory with too many subdirectories a count of 1. */
static int check_another_link(const struct inode *inode) {
    uint16_t links = inode->disk.i_links_count;
    return links >= MOST_LINKS || (is_directory(inode) && links == 1) ? -EMLINK : 0;
}

/* It loads the inode again, since an earlier step may have changed it. */
static int count_links(struct inode *inode, int change, unsigned times) {
    int error = inode_load(inode->volume, inode->number, inode);
    if (!error && !(is_directory(inode) && inode->disk.i_links_count == 1)) {
        inode->disk.i_links_count = (uint16_t)(inode->disk.i_links_count + change);
    }
    return error ? error : inode_touch(inode, times);
}

/* For an inode whose entry is gone. */
static int lose_name(struct inode *inode) {
    if (is_directory(inode)) {
        inode->disk.i_links_count = 0;
    } else {
        inode->disk.i_links_count--;
        events_of_inode(inode, IN_ATTRIB);
    }
    struct open_inode *open = open_inode_find(inode->volume, inode->number);
    if (open && open->parent == inode->parent) {
        events_name_open(open, 0, ""); /* That directory's number may go to another. */
    }
    int error = inode_touch(inode, TIME_CHANGED);
    return error ? error : inode_release(inode);
}

int names_create(const struct place *place, mode_t mode, const char *target, struct inode *inode) {
    struct entry entry;
    int error = find_free_entry(place, &entry);
    error = error || !S_ISDIR(mode) ? error : check_another_link(&entry.parent);
    error = error ? error : inode_create(&entry.parent, mode, target, inode);
    if (error) {
        return error;
    }
    error = directory_add(&entry.parent, entry.name, inode);
    if (error) {
        lose_name(inode);
        count_links(&entry.parent, S_ISDIR(mode) ? -1 : 0, 0); /* ext2fs_mkdir has counted it. */
        return error;
    }
    inode->parent = entry.parent.number;
    events_of_entry(&entry.parent, entry.name, inode, IN_CREATE, 0);
    return count_links(&entry.parent, 0, TIMES_OF_A_WRITE);
}

int ext2_make_node(const struct place *place, mode_t mode) {
    HOLD_VOLUMES;
    struct inode inode;
    return names_create(place, mode, NULL, &inode);
}

int ext2_make_directory(const struct place *place, mode_t mode) {
    return ext2_make_node(place, S_IFDIR | (mode & (S_ISVTX | 0777)));
}

int ext2_make_symlink(const struct place *place, const char *target) {
    if (!*target || strlen(target) >= place->mount->volume->image.block_size) {
        return *target ? -ENAMETOOLONG : -ENOENT;
    }
    HOLD_VOLUMES;
    struct inode inode;
    return names_create(place, S_IFLNK | 0777, target, &inode);
}

int ext2_link(const struct place *existing, const struct place *place) {
    HOLD_VOLUMES;
    struct inode inode;
    struct entry entry;
    int error = directory_walk(existing, existing->length, &inode);
    error = error ? error : find_free_entry(place, &entry);
    if (error || is_directory(&inode)) {
        return error ? error : -EPERM;
    }
    struct open_inode *open = open_inode_find(inode.volume, inode.number);
    if (inode.disk.i_links_count == 0 && !(open && open->may_be_linked)) {
        return -ENOENT;
    }
    error = check_another_link(&inode);
    error = error ? error : count_links(&inode, +1, TIME_CHANGED);
    if (error) {
        return error;
    }
    error = directory_add(&entry.parent, entry.name, &inode);
    if (error) {
        count_links(&inode, -1, 0);
        return error;
    }
    if (open) {
        open->may_be_linked = false;
    }
    events_of_inode(&inode, IN_ATTRIB);
    events_of_entry(&entry.parent, entry.name, &inode, IN_CREATE, 0);
    return count_links(&entry.parent, 0, TIMES_OF_A_WRITE);
}

static int check_removable(const struct inode *inode, bool as_directory) {
    if (is_directory(inode) != as_directory) {
        return as_directory ? -ENOTDIR : -EISDIR;
    }
    return as_directory ? directory_check_empty(inode) : 0;
}

int ext2_remove(const struct place *place, bool directory) {
    HOLD_VOLUMES;
    struct entry entry;
    int error = find_entry(place, &entry);
    if (error || !entry.exists) {
        return error ? error : -ENOENT;
    }
    error = check_removable(&entry.inode, directory);
    error = error ? error : directory_remove(&entry.parent, entry.name);
    error = error ? error : lose_name(&entry.inode);
    if (error) {
        return error;
    }
    events_of_entry(&entry.parent, entry.name, &entry.inode, IN_DELETE, 0);
    return count_links(&entry.parent, directory ? -1 : 0, TIMES_OF_A_WRITE);
}

/* Returns `refusal` if the entry is a directory with `start` somewhere beneath it. */
static int check_not_above(const struct entry *entry, const struct inode *start, int refusal) {
    if (!entry->exists || !is_directory(&entry->inode)) {
        return 0;
    }
    struct inode above = *start;
    for (int depth = 0; above.number != EXT2_ROOT_INO; depth++) {
        if (above.number == entry->inode.number) {
            return refusal;
        }
        struct inode below = above;
        int error = depth < DEEPEST_DIRECTORY
                        ? directory_find(&below, "..", 2, &above)
                        : volume_damaged(below.volume, "its directories form a loop");
        if (error) {
            return error;
        }
    }
    return 0;
}

static bool changes_parent(const struct entry *from, const struct entry *to) {
    return is_directory(&from->inode) && from->parent.number != to->parent.number;
}

static int check_move(const struct entry *from, const struct entry *to) {
    int error = changes_parent(from, to) ? inode_permit(&from->inode, W_OK) : 0;
    return error || !changes_parent(from, to) ? error : check_another_link(&to->parent);
}

static int check_rename(const struct entry *from, const struct entry *to, unsigned flags) {
    bool exchange = flags & RENAME_EXCHANGE;
    if (!from->exists || (exchange && !to->exists)) {
        return -ENOENT;
    }
    if (flags & RENAME_NOREPLACE && to->exists) {
        return -EEXIST;
    }
    int error = check_not_above(from, &to->parent, -EINVAL);
    if (!error) {
        error = check_not_above(to, &from->parent, exchange ? -EINVAL : -ENOTEMPTY);
    }
    if (error || (to->exists && to->inode.number == from->inode.number)) {
        return error;
    }
    if (to->exists) {
        error = exchange ? check_move(to, from)
                         : check_removable(&to->inode, is_directory(&from->inode));
    }
    return error ? error : check_move(from, to);
}

static void announce_move(const struct entry *from, const struct entry *to) {
    static uint32_t moves;
    uint32_t cookie = ++moves | OWN_COOKIES;
    events_of_entry(&from->parent, from->name, &from->inode, IN_MOVED_FROM, cookie);
    events_of_entry(&to->parent, to->name, &from->inode, IN_MOVED_TO, cookie);
    events_of_inode(&from->inode, IN_MOVE_SELF);
}

/* What follows once the inode of `from` has the name of `to`. */
static int settle_move(struct entry *from, struct entry *to) {
    announce_move(from, to);
    int moved = changes_parent(from, to);
    int error = moved ? directory_replace(&from->inode, "..", &to->parent) : 0;
    error = error ? error : count_links(&from->inode, 0, TIME_CHANGED);
    error = error ? error : count_links(&to->parent, moved, TIMES_OF_A_WRITE);
    return error ? error : count_links(&from->parent, -moved, TIMES_OF_A_WRITE);
}

static int exchange_names(struct entry *from, struct entry *to) {
    int error = directory_replace(&to->parent, to->name, &from->inode);
    error = error ? error : directory_replace(&from->parent, from->name, &to->inode);
    error = error ? error : settle_move(from, to);
    return error ? error : settle_move(to, from);
}

static int move_name(struct entry *from, struct entry *to) {
    int error =
        (to->exists ? directory_replace : directory_add)(&to->parent, to->name, &from->inode);
    error = error ? error : directory_remove(&from->parent, from->name);
    error = error ? error : settle_move(from, to);
    if (error || !to->exists) {
        return error;
    }
    error = is_directory(&to->inode) ? count_links(&to->parent, -1, 0) : 0;
    return error ? error : lose_name(&to->inode);
}

int ext2_rename(const struct place *from, const struct place *to, unsigned flags) {
    if (flags & RENAME_EXCHANGE && flags & RENAME_NOREPLACE) {
        return -EINVAL;
    }
    HOLD_VOLUMES;
    struct entry old;
    struct entry new;
    int error = find_entry(from, &old);
    error = error ? error : find_entry(to, &new);
    error = error ? error : check_rename(&old, &new, flags);
    if (error || (new.exists &&new.inode.number == old.inode.number)) {
        return error;
    }
    return flags & RENAME_EXCHANGE ? exchange_names(&old, &new) : move_name(&old, &new);
}
