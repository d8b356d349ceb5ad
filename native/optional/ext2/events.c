/*
 * What inotify says of a volume. A file's events also go to the directory that it was found in.
 *
 * An open file with several names is reported under the one that it was last opened by, and one
 * that was removed under none.
 */
#include "optional/ext2/ext2.h"

#include <string.h>

static uint32_t kind_of(const struct inode *inode) {
    return S_ISDIR(inode->disk.i_mode) ? IN_ISDIR : 0;
}

static void tell(const struct volume *volume, ext2_ino_t number, uint32_t mask, uint32_t cookie,
                 const char *name) {
    own_watches_tell((struct watched_file){volume->mount, number}, mask, cookie, name);
}

void events_name_open(struct open_inode *open, ext2_ino_t parent, const char *name) {
    if (open) {
        open->parent = parent;
        *(char *)mempcpy(open->name, name, strnlen(name, EXT2_NAME_LEN)) = '\0';
    }
}

void events_of_open(const struct open_inode *open, uint32_t mask) {
    mask |= open->is_directory ? IN_ISDIR : 0;
    tell(open->volume, open->parent, mask, 0, open->name);
    tell(open->volume, open->number, mask, 0, NULL);
}

void events_of_place(const struct place *place, const struct inode *inode, uint32_t mask) {
    const struct open_inode *open = open_inode_find(inode->volume, inode->number);
    if (!inode->parent && open) {
        events_of_open(open, mask);
        return;
    }
    tell(inode->volume, inode->parent, mask | kind_of(inode), 0, last_name_of(place));
    tell(inode->volume, inode->number, mask | kind_of(inode), 0, NULL);
}

void events_of_entry(const struct inode *parent, const char *name, const struct inode *inode,
                     uint32_t mask, uint32_t cookie) {
    tell(parent->volume, parent->number, mask | kind_of(inode), cookie, name);
    struct open_inode *open = open_inode_find(inode->volume, inode->number);
    if (mask == IN_MOVED_TO) {
        events_name_open(open, parent->number, name);
    }
}

void events_of_inode(const struct inode *inode, uint32_t mask) {
    tell(inode->volume, inode->number, mask, 0, NULL);
}
