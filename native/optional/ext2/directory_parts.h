/*
 * What directories.c is built from. A directory is a row of blocks, each a list of entries. So that
 * no operation has to read them all, an index says which blocks may hold a name: the image's own
 * (htree.c) if the directory has one, or else one in memory (directory_index.c).
 *
 * An index only proposes blocks, and the block itself gives the answer. A block is named by its
 * place in the directory, which is called `index` as it is for files.
 */
#pragma once

#include "optional/ext2/ext2.h"

struct name {
    const char *text; /* not ended by NUL */
    size_t length;
};

/* Tries one block. -ENOENT asks for the next, and anything else is the result of the search. */
typedef int block_visitor(struct inode *directory, uint32_t index, void *context);

static inline uint32_t directory_block_count(const struct inode *directory) {
    return directory->disk.i_size / directory->volume->image.block_size;
}

/* "." and "..", which are in the first block and in no index. */
static inline bool is_dots(struct name name) {
    return (name.length == 1 || name.length == 2) && memcmp(name.text, "..", name.length) == 0;
}

static inline struct name name_of(const struct ext2_dir_entry *entry) {
    return (struct name){entry->name, entry->name_len & EXT2_NAME_LEN};
}

/* ---- entries.c: one block of a directory ---- */

struct entries {
    struct inode *directory;
    const char *bytes; /* in the cache, so valid until its next use. NULL in a hole. */
    uint32_t block;    /* on the volume */
    uint32_t end;      /* the offset after the entry that was given last */
    int error;
};

/* What a new or changed entry leads to. */
struct target {
    ext2_ino_t number;
    int file_type;
};

struct entries entries_of(struct inode *directory, uint32_t index);

/* The next entry that is in use, checked. NULL at the end, or after setting `error`. */
const struct ext2_dir_entry *entries_next(struct entries *entries);

/* These three give -ENOENT if the block lacks the name. */
int entries_find(struct inode *directory, uint32_t index, struct name name, ext2_ino_t *number);
int entries_replace(struct inode *directory, uint32_t index, struct name name,
                    struct target target);
int entries_remove(struct inode *directory, uint32_t index, struct name name);

/* Gives -ENOENT if the block has no gap for the name. */
int entries_add(struct inode *directory, uint32_t index, struct name name, struct target target);

/* Adds a block with that one entry to the directory's end. */
int entries_append(struct inode *directory, struct name name, struct target target);

/* ---- htree.c ---- */

bool has_htree(const struct inode *directory);
int htree_search(struct inode *directory, struct name name, block_visitor *visit, void *context);

/* ---- directory_index.c ---- */

/* The first visits the blocks that may hold the name, and the second those that may have a gap. */
int index_search(struct inode *directory, struct name name, block_visitor *visit, void *context);
int index_search_gaps(struct inode *directory, block_visitor *visit, void *context);

void index_note_added(const struct inode *directory, uint32_t index, struct name name);
void index_note_removed(const struct inode *directory, uint32_t index, struct name name);

/* Visits every block, from the one at which this last ended. It serves an htree's directory too. */
int index_search_all(struct inode *directory, block_visitor *visit, void *context);
