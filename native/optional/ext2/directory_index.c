/*
 * The index in memory of a directory that has none on the image. It is built by the first search,
 * and covers the directory's first blocks: all of them, unless the table is nearly full. The other
 * blocks are read one by one. Nothing of it is stored, so it can be dropped at any time.
 *
 * A directory has these records in its volume's table:
 *
 *     a name's hash, which is even   the block that holds the name
 *     gap_key(block)                 the next block on the stack of those that may have a gap
 *     KEY_FIRST_GAP                  the top of that stack
 *     KEY_COVERED                    how many blocks are covered
 *     KEY_LAST_FOUND                 the block at which index_search_all last ended
 *
 * A block leaves the stack when a name does not fit it, and returns when it loses a name.
 */
#include "optional/ext2/directory_parts.h"

enum {
    KEY_COVERED = 1,
    KEY_FIRST_GAP = 3,
    KEY_LAST_FOUND = 5,
    KEY_GAPS = 7,
    NO_BLOCK = INT32_MAX,
    /* This share of the table is left for names that are added to blocks already covered. */
    SPARE_SHARE = 8,
    /* Searching a block takes about as long as making so many records. */
    RECORDS_PER_SEARCH = 8,
};

static uint32_t gap_key(uint32_t index) {
    return KEY_GAPS + 2 * index;
}

/* The seed is random for each image, so whoever chooses the names cannot make them collide. */
static uint32_t name_key(const struct inode *directory, struct name name) {
    ext2_dirhash_t hash = 0;
    ext2fs_dirhash(EXT2_HASH_HALF_MD4, name.text, (int)name.length,
                   directory->volume->fs->super->s_hash_seed, &hash, NULL);
    return hash & ~1U;
}

static struct index_table *table_of(const struct inode *directory) {
    return &directory->volume->index;
}

static struct index_record *find(const struct inode *directory, uint32_t key) {
    return index_table_find(table_of(directory), directory->number, key);
}

static void add(const struct inode *directory, uint32_t key, uint32_t value) {
    index_table_add(table_of(directory), directory->number, key, value);
}

static uint32_t get(const struct inode *directory, uint32_t key, uint32_t otherwise) {
    const struct index_record *record = find(directory, key);
    return record ? record->value : otherwise;
}

static void set(const struct inode *directory, uint32_t key, uint32_t value) {
    struct index_record *record = find(directory, key);
    if (record) {
        record->value = value;
    } else {
        add(directory, key, value);
    }
}

static void unset(const struct inode *directory, uint32_t key) {
    index_table_remove(table_of(directory), find(directory, key));
}

static uint32_t first_gap(const struct inode *directory) {
    return get(directory, KEY_FIRST_GAP, NO_BLOCK);
}

static void push_gap(const struct inode *directory, uint32_t index) {
    if (!find(directory, gap_key(index))) {
        add(directory, gap_key(index), first_gap(directory));
        set(directory, KEY_FIRST_GAP, index);
    }
}

static void pop_gap(const struct inode *directory) {
    uint32_t key = gap_key(first_gap(directory));
    set(directory, KEY_FIRST_GAP, get(directory, key, NO_BLOCK));
    unset(directory, key);
}

static void drop_all(struct volume *volume) {
    index_table_clear(&volume->index);
    volume->unindexed_searches = 0;
}

static bool is_nearly_full(const struct index_table *table) {
    return table->count >= table->capacity - table->capacity / SPARE_SHARE;
}

static int cover_block(struct inode *directory, uint32_t index) {
    struct entries entries = entries_of(directory, index);
    for (const struct ext2_dir_entry *entry; (entry = entries_next(&entries));) {
        if (!is_dots(name_of(entry))) {
            add(directory, name_key(directory, name_of(entry)), index);
        }
    }
    push_gap(directory, index);
    set(directory, KEY_COVERED, index + 1);
    return entries.error;
}

/*
 * A full table may be full of directories that nobody uses any more. It starts afresh once doing
 * without it has cost as much as filling it does, so that it at most doubles the cost of having
 * none.
 */
static int extend_cover(struct inode *directory, uint32_t *covered) {
    struct volume *volume = directory->volume;
    const struct index_table *table = &volume->index;
    uint32_t count = directory_block_count(directory);
    if (table->has_overflowed ||
        volume->unindexed_searches > table->capacity / RECORDS_PER_SEARCH) {
        drop_all(volume);
    }
    *covered = get(directory, KEY_COVERED, 0);
    int error = 0;
    while (!error && count > 1 && *covered < count && !is_nearly_full(table)) {
        error = cover_block(directory, (*covered)++);
    }
    if (error || table->has_overflowed) {
        drop_all(volume);
        *covered = 0;
    }
    return error;
}

static int search_uncovered(struct inode *directory, uint32_t covered, block_visitor *visit,
                            void *context) {
    uint32_t count = directory_block_count(directory);
    int result = -ENOENT;
    for (uint32_t index = covered; result == -ENOENT && index < count; index++) {
        if (index > 0) {
            directory->volume->unindexed_searches++;
        }
        result = visit(directory, index, context);
    }
    return result;
}

int index_search(struct inode *directory, struct name name, block_visitor *visit, void *context) {
    uint32_t covered;
    int error = extend_cover(directory, &covered);
    if (error) {
        return error;
    }
    const struct index_record *record = covered ? find(directory, name_key(directory, name)) : NULL;
    for (; record; record = index_table_next(table_of(directory), record)) {
        int result = visit(directory, record->value, context);
        if (result != -ENOENT) {
            return result;
        }
    }
    return search_uncovered(directory, covered, visit, context);
}

int index_search_gaps(struct inode *directory, block_visitor *visit, void *context) {
    uint32_t covered;
    int error = extend_cover(directory, &covered);
    if (error) {
        return error;
    }
    for (; first_gap(directory) != NO_BLOCK; pop_gap(directory)) {
        int result = visit(directory, first_gap(directory), context);
        if (result != -ENOENT) {
            return result;
        }
    }
    return search_uncovered(directory, covered, visit, context);
}

void index_note_added(const struct inode *directory, uint32_t index, struct name name) {
    if (index < get(directory, KEY_COVERED, 0)) {
        add(directory, name_key(directory, name), index);
    }
}

void index_note_removed(const struct inode *directory, uint32_t index, struct name name) {
    if (index >= get(directory, KEY_COVERED, 0)) {
        return;
    }
    struct index_record *record = find(directory, name_key(directory, name));
    while (record && record->value != index) {
        record = index_table_next(table_of(directory), record);
    }
    index_table_remove(table_of(directory), record);
    push_gap(directory, index);
}

int index_search_all(struct inode *directory, block_visitor *visit, void *context) {
    uint32_t count = directory_block_count(directory);
    uint32_t start = get(directory, KEY_LAST_FOUND, 0);
    for (uint32_t passed = 0; passed < count; passed++) {
        uint32_t index = (start + passed) % count;
        int result = visit(directory, index, context);
        if (result == -ENOENT) {
            continue;
        }
        if (passed > 0) {
            set(directory, KEY_LAST_FOUND, index);
        }
        return result;
    }
    return -ENOENT;
}

void index_forget(const struct inode *directory) {
    while (first_gap(directory) != NO_BLOCK) {
        pop_gap(directory);
    }
    unset(directory, KEY_FIRST_GAP);
    unset(directory, KEY_COVERED);
    unset(directory, KEY_LAST_FOUND);
}
