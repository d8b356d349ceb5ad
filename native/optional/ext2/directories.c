/* Looking names up, listing them, and changing a directory's entries. */
#include "optional/ext2/directory_parts.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

static const struct {
    mode_t mode;
    uint8_t listed;
} file_types[EXT2_FT_MAX] = {
    [EXT2_FT_REG_FILE] = {S_IFREG, DT_REG}, [EXT2_FT_DIR] = {S_IFDIR, DT_DIR},
    [EXT2_FT_CHRDEV] = {S_IFCHR, DT_CHR},   [EXT2_FT_BLKDEV] = {S_IFBLK, DT_BLK},
    [EXT2_FT_FIFO] = {S_IFIFO, DT_FIFO},    [EXT2_FT_SOCK] = {S_IFSOCK, DT_SOCK},
    [EXT2_FT_SYMLINK] = {S_IFLNK, DT_LNK},
};

static int file_type_of(const struct inode *inode) {
    for (int type = 1; type < EXT2_FT_MAX; type++) {
        if (file_types[type].mode == (inode->disk.i_mode & S_IFMT)) {
            return type;
        }
    }
    return EXT2_FT_UNKNOWN;
}

/* An operation on one name, as it goes from block to block. */
struct operation {
    struct name name;
    struct target target; /* what a lookup finds, or what a change stores */
};

static int search(struct inode *directory, block_visitor *visit, struct operation *operation) {
    if (is_dots(operation->name)) {
        return visit(directory, 0, operation);
    }
    return has_htree(directory) ? htree_search(directory, operation->name, visit, operation)
                                : index_search(directory, operation->name, visit, operation);
}

static int find_in_block(struct inode *directory, uint32_t index, void *context) {
    struct operation *operation = context;
    return entries_find(directory, index, operation->name, &operation->target.number);
}

int directory_find(struct inode *directory, const char *name, size_t length, struct inode *inode) {
    struct volume *volume = directory->volume;
    struct operation lookup = {.name = {name, length}};
    int error = directory->disk.i_links_count ? search(directory, find_in_block, &lookup) : -ENOENT;
    ext2_ino_t number = lookup.target.number;
    error = error ? error : inode_load(volume, number, inode);
    if (error) {
        return error;
    }
    inode->parent = directory->number;
    bool is_reserved = number != EXT2_ROOT_INO && number < EXT2_FIRST_INODE(volume->fs->super);
    return is_reserved || inode->disk.i_links_count == 0 || file_type_of(inode) == EXT2_FT_UNKNOWN
               ? volume_damaged(volume, "a name leads to an inode that is no file")
               : 0;
}

int directory_walk(const struct place *place, size_t length, struct inode *inode) {
    bool has_start = place->start && place->start_length <= length;
    size_t walked = has_start ? place->start_length : place->mount_length;
    int error =
        inode_load(place->mount->volume, has_start ? place->start->subject : EXT2_ROOT_INO, inode);
    while (!error && walked < length) {
        const char *name = place->path + walked + 1;
        size_t name_length = strcspn(name, "/");
        if (!S_ISDIR(inode->disk.i_mode)) {
            return S_ISLNK(inode->disk.i_mode) ? -ELOOP : -ENOTDIR;
        }
        struct inode directory = *inode;
        error = inode_permit(&directory, X_OK);
        error = error ? error : directory_find(&directory, name, name_length, inode);
        walked += 1 + name_length;
    }
    return error;
}

/* A position is the offset of an entry in the directory. */
static int list_block(struct inode *directory, uint32_t index, uint64_t position,
                      struct listing *listing) {
    ext2_filsys fs = directory->volume->fs;
    struct entries entries = entries_of(directory, index);
    for (const struct ext2_dir_entry *entry; (entry = entries_next(&entries));) {
        uint64_t end = (uint64_t)index * fs->blocksize + entries.end;
        if (end - entry->rec_len < position) {
            continue;
        }
        size_t length = name_of(entry).length;
        char name[EXT2_NAME_LEN + 1];
        *(char *)mempcpy(name, entry->name, length) = '\0';
        if (length == 0 || strcspn(name, "/") != length) {
            return volume_damaged(directory->volume, "a directory has an impossible name");
        }
        int type = ext2fs_has_feature_filetype(fs->super) ? ext2fs_dirent_file_type(entry) : 0;
        if (!listing_add(listing, name, entry->inode, file_types[type % EXT2_FT_MAX].listed,
                         (int64_t)end)) {
            break;
        }
    }
    return entries.error;
}

int directory_list(struct inode *directory, uint64_t position, struct listing *listing) {
    int error = directory->disk.i_links_count ? 0 : -ENOENT;
    for (uint64_t index = position / directory->volume->image.block_size;
         !error && !listing->overflowed && index < directory_block_count(directory); index++) {
        error = list_block(directory, (uint32_t)index, position, listing);
    }
    return error;
}

static int find_any_in_block(struct inode *directory, uint32_t index, void *context) {
    (void)context;
    struct entries entries = entries_of(directory, index);
    for (const struct ext2_dir_entry *entry; (entry = entries_next(&entries));) {
        if (!is_dots(name_of(entry))) {
            return -ENOTEMPTY;
        }
    }
    return entries.error ? entries.error : -ENOENT;
}

int directory_check_empty(const struct inode *directory) {
    struct inode copy = *directory;
    int result = index_search_all(&copy, find_any_in_block, NULL);
    return result == -ENOENT ? 0 : result;
}

static struct operation change_of(const char *name, const struct inode *inode) {
    return (struct operation){{name, strlen(name)}, {inode->number, file_type_of(inode)}};
}

static int add_to_block(struct inode *directory, uint32_t index, void *context) {
    const struct operation *change = context;
    int error = entries_add(directory, index, change->name, change->target);
    if (!error) {
        index_note_added(directory, index, change->name);
    }
    return error;
}

/* The library splits the full block in which the name belongs. */
static int grow_htree(const struct inode *directory, const char *name, struct target target) {
    struct volume *volume = directory->volume;
    int error = volume_check_room(volume);
    return error ? error
                 : volume_error(volume, ext2fs_link(volume->fs, directory->number, name,
                                                    target.number, target.file_type));
}

int directory_add(struct inode *directory, const char *name, const struct inode *inode) {
    struct operation change = change_of(name, inode);
    int error = inode_load(directory->volume, directory->number, directory);
    if (error) {
        return error;
    }
    if (has_htree(directory)) {
        error = htree_search(directory, change.name, add_to_block, &change);
        return error == -ENOENT ? grow_htree(directory, name, change.target) : error;
    }
    error = index_search_gaps(directory, add_to_block, &change);
    return error == -ENOENT ? entries_append(directory, change.name, change.target) : error;
}

static int change_existing(struct inode *directory, block_visitor *visit, struct operation change) {
    int error = inode_load(directory->volume, directory->number, directory);
    error = error ? error : search(directory, visit, &change);
    return error == -ENOENT ? volume_damaged(directory->volume, "a directory lacks an entry")
                            : error;
}

static int replace_in_block(struct inode *directory, uint32_t index, void *context) {
    const struct operation *change = context;
    return entries_replace(directory, index, change->name, change->target);
}

int directory_replace(struct inode *directory, const char *name, const struct inode *inode) {
    return change_existing(directory, replace_in_block, change_of(name, inode));
}

static int remove_from_block(struct inode *directory, uint32_t index, void *context) {
    const struct operation *change = context;
    int error = entries_remove(directory, index, change->name);
    if (!error) {
        index_note_removed(directory, index, change->name);
    }
    return error;
}

int directory_remove(struct inode *directory, const char *name) {
    struct operation removal = {.name = {name, strlen(name)}};
    return change_existing(directory, remove_from_block, removal);
}
