/* Looking names up, listing them, and changing a directory's entries. */
#include "optional/ext2/ext2.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

enum {
    KNOWN_NAMES = 1 << 15,
    LONGEST_KNOWN_NAME = 79,
    LARGEST_BLOCK = 4096,
    ENTRY_HEADER_SIZE = 8,
};

/*
 * The library searches a directory from its start, so answers are kept, missing names included.
 * A directory is empty when it is freed, so what is kept about it holds for the next one too.
 */
static struct known_name {
    const struct volume *volume;
    ext2_ino_t directory;
    ext2_ino_t number; /* 0 if there is no such name */
    char name[LONGEST_KNOWN_NAME + 1];
} known_names[KNOWN_NAMES];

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

static struct known_name *slot_for(const struct inode *directory, const char *name, size_t length) {
    uint32_t hash = 0x811c9dc5 ^ directory->number; /* FNV-1a */
    for (size_t i = 0; i < length; i++) {
        hash = (hash * 0x01000193) ^ (uint8_t)name[i];
    }
    return &known_names[hash * 0x9e3779b1 / (UINT32_MAX / KNOWN_NAMES + 1)];
}

static void remember(const struct inode *directory, const char *name, size_t length,
                     ext2_ino_t number) {
    bool is_parent = length == 2 && memcmp(name, "..", 2) == 0;
    if (length <= LONGEST_KNOWN_NAME && !is_parent) {
        struct known_name *known = slot_for(directory, name, length);
        *known = (struct known_name){directory->volume, directory->number, number, ""};
        memcpy(known->name, name, length);
    }
}

static int look_up(const struct inode *directory, const char *name, size_t length,
                   ext2_ino_t *number) {
    const struct known_name *known = slot_for(directory, name, length);
    if (known->volume == directory->volume && known->directory == directory->number &&
        strlen(known->name) == length && memcmp(known->name, name, length) == 0) {
        *number = known->number;
        return *number ? 0 : -ENOENT;
    }
    int error =
        volume_error(directory->volume, ext2fs_lookup(directory->volume->fs, directory->number,
                                                      name, (int)length, NULL, number));
    if (!error || error == -ENOENT) {
        remember(directory, name, length, error ? 0 : *number);
    }
    return error;
}

int directory_find(const struct inode *directory, const char *name, size_t length,
                   struct inode *inode) {
    struct volume *volume = directory->volume;
    ext2_ino_t number = 0;
    int error = directory->disk.i_links_count ? look_up(directory, name, length, &number) : -ENOENT;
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
    bool has_start = place->start && place->start->path_length <= length;
    size_t walked = has_start ? place->start->path_length : place->mount_length;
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

/* A position is the offset of an entry in the directory. Entries that are in use never move. */
static int list_block(struct inode *directory, const char *block, uint64_t start, uint64_t position,
                      struct listing *listing) {
    ext2_filsys fs = directory->volume->fs;
    for (unsigned offset = 0, size; offset < fs->blocksize; offset += size) {
        const struct ext2_dir_entry *entry = (const void *)(block + offset);
        size = fs->blocksize - offset < ENTRY_HEADER_SIZE ? 0 : entry->rec_len;
        if (size < ENTRY_HEADER_SIZE || size % 4 || size > fs->blocksize - offset ||
            (unsigned)ext2fs_dirent_name_len(entry) > size - ENTRY_HEADER_SIZE) {
            return volume_damaged(directory->volume, "a directory's entry has a wrong length");
        }
        if (!entry->inode || start + offset < position) {
            continue;
        }
        size_t length = (size_t)ext2fs_dirent_name_len(entry);
        char name[EXT2_NAME_LEN + 1];
        *(char *)mempcpy(name, entry->name, length) = '\0';
        if (length == 0 || strcspn(name, "/") != length) {
            return volume_damaged(directory->volume, "a directory has an impossible name");
        }
        int type = ext2fs_has_feature_filetype(fs->super) ? ext2fs_dirent_file_type(entry) : 0;
        if (!listing_add(listing, name, entry->inode, file_types[type % EXT2_FT_MAX].listed,
                         (int64_t)(start + offset + size))) {
            break;
        }
    }
    return 0;
}

int directory_list(struct inode *directory, uint64_t position, struct listing *listing) {
    static _Alignas(
        struct ext2_dir_entry) char block[LARGEST_BLOCK + sizeof(struct ext2_dir_entry)];
    ext2_filsys fs = directory->volume->fs;
    int error = directory->disk.i_links_count ? 0 : -ENOENT;
    for (uint64_t index = position / fs->blocksize;
         !error && !listing->overflowed && index < inode_size(directory) / fs->blocksize; index++) {
        struct location location;
        error = blocks_find(directory, index, &location);
        if (!error && has_data(location)) {
            error =
                volume_error(directory->volume, ext2fs_read_dir_block4(fs, location.block, block, 0,
                                                                       directory->number));
            error = error ? error
                          : list_block(directory, block, index * fs->blocksize, position, listing);
        }
    }
    return error;
}

static bool has_name(const struct ext2_dir_entry *entry, const char *name) {
    size_t length = strlen(name);
    return (size_t)ext2fs_dirent_name_len(entry) == length &&
           memcmp(entry->name, name, length) == 0;
}

/* One pass over a directory's entries. */
struct search {
    const char *name;
    const struct inode *replacement;
    bool has_found;
};

static int find_any(struct ext2_dir_entry *entry, int offset, int size, char *block,
                    void *context) {
    (void)offset;
    (void)size;
    (void)block;
    struct search *search = context;
    search->has_found = !has_name(entry, ".") && !has_name(entry, "..");
    return search->has_found ? DIRENT_ABORT : 0;
}

static int replace_named(struct ext2_dir_entry *entry, int offset, int size, char *block,
                         void *context) {
    (void)offset;
    (void)size;
    (void)block;
    struct search *search = context;
    if (!has_name(entry, search->name)) {
        return 0;
    }
    entry->inode = search->replacement->number;
    if (ext2fs_has_feature_filetype(search->replacement->volume->fs->super)) {
        ext2fs_dirent_set_file_type(entry, file_type_of(search->replacement));
    }
    search->has_found = true;
    return DIRENT_CHANGED | DIRENT_ABORT;
}

int directory_check_empty(const struct inode *directory) {
    struct search search = {0};
    errcode_t code =
        ext2fs_dir_iterate(directory->volume->fs, directory->number, 0, NULL, find_any, &search);
    return code || !search.has_found ? volume_error(directory->volume, code) : -ENOTEMPTY;
}

static int note_change(const struct inode *directory, const char *name, ext2_ino_t number,
                       errcode_t code) {
    if (!code) {
        remember(directory, name, strlen(name), number);
    }
    return volume_error(directory->volume, code);
}

int directory_add(const struct inode *directory, const char *name, const struct inode *inode) {
    ext2_filsys fs = directory->volume->fs;
    int no_room = volume_check_room(directory->volume);
    if (no_room && directory->disk.i_flags & EXT2_INDEX_FL) {
        return no_room; /* An indexed directory grows inside ext2fs_link. */
    }
    errcode_t code = ext2fs_link(fs, directory->number, name, inode->number, file_type_of(inode));
    if (code == EXT2_ET_DIR_NO_SPACE && !no_room) {
        code = ext2fs_expand_dir(fs, directory->number);
        code = code ? code
                    : ext2fs_link(fs, directory->number, name, inode->number, file_type_of(inode));
    }
    return note_change(directory, name, inode->number, code);
}

int directory_replace(const struct inode *directory, const char *name, const struct inode *inode) {
    struct search search = {.name = name, .replacement = inode};
    errcode_t code = ext2fs_dir_iterate(directory->volume->fs, directory->number, 0, NULL,
                                        replace_named, &search);
    return note_change(directory, name, inode->number,
                       code || search.has_found ? code : EXT2_ET_DIR_CORRUPTED);
}

int directory_remove(const struct inode *directory, const char *name) {
    return note_change(directory, name, 0,
                       ext2fs_unlink(directory->volume->fs, directory->number, name, 0, 0));
}
