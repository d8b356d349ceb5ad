/*
 * The ext2 backend's parts. libext2fs does the format's work, and reads and writes the image
 * through our cache. Its bitmaps reach the image only at a clean end; after any other, e2fsck
 * builds them again.
 *
 * One lock guards every volume, and everything here needs it. Functions return 0, a count or
 * -errno. No inode is kept between requests: each loads what it needs and stores what it changes.
 *
 * Because of that lock, a read from the disk, a direct transfer or the freeing of a large file
 * holds up other file requests. Only fsync waits for the disk without it.
 */
#pragma once

#include "fs/own_watches.h"
#include "fs/stand_ins.h"
#include "fs/volumes.h"
#include "optional/ext2/cache.h"
#include "optional/ext2/index_table.h"

#include <ext2fs/ext2fs.h>
#include <string.h>

enum {
    KNOWN_BLOCKS = 1 << 14
};

/* Where a directory's block was found. It stays there until the directory is freed. */
struct known_block {
    ext2_ino_t directory;
    uint32_t index;
    uint32_t block;
};

struct volume {
    struct image image;
    struct cache cache;
    struct struct_io_channel channel;
    ext2_filsys fs; /* NULL until it is loaded */
    const struct mount *mount;
    struct known_block *known_blocks; /* KNOWN_BLOCKS of them */
    struct index_table index;
    uint32_t unindexed_searches; /* blocks that were searched because that table was full */
    uint32_t allocation_goal;
    ext2_ino_t latest_inode; /* The next one comes from its group, or from a later one. */
    bool metadata_may_wait;  /* see cache.h */
    bool is_damaged;
};

extern const struct backend ext2_backend;

/* ---- volumes.c and channel.c ---- */

int volumes_lock(void);
void volumes_unlock(const int *held);

/* Holds the lock until the end of the scope. */
#define HOLD_VOLUMES                                                                               \
    __attribute__((cleanup(volumes_unlock), unused)) const int held = volumes_lock()

/* The errno for one of the library's codes. */
int volume_error(struct volume *volume, errcode_t code);

/* Says so once, stops all further changes, and returns -EUCLEAN. */
int volume_damaged(struct volume *volume, const char *what);

/* These two take the lock themselves. The first covers the mappings of one inode, or with 0 all. */
int volume_sync(struct volume *volume, ext2_ino_t number);
int volume_stat(struct volume *volume, struct statfs *status);

int volume_check_changeable(const struct volume *volume);

/* The library cannot undo a step that runs out of blocks half-way, so this is asked first. */
int volume_check_room(const struct volume *volume);

errcode_t channel_open_filesystem(struct volume *volume, int flags);

/* ---- inodes.c ---- */

struct inode {
    struct volume *volume;
    ext2_ino_t number;
    ext2_ino_t parent; /* the directory that it was found in by name, or 0 */
    union {
        struct ext2_inode disk;
        struct ext2_inode_large large;
    };
};

enum time_field {
    TIME_ACCESSED = 1,
    TIME_MODIFIED = 2,
    TIME_CHANGED = 4,
    TIME_BORN = 8,
    TIMES_OF_A_WRITE = TIME_MODIFIED | TIME_CHANGED,
};

int inode_load(struct volume *volume, ext2_ino_t number, struct inode *inode);
int inode_store(struct inode *inode);

/* Sets those times to now, and stores the inode unless it is the same as on the disk. */
int inode_touch(struct inode *inode, unsigned times);
void inode_set_time(struct inode *inode, enum time_field field, struct timespec time);
void inode_set_owner(struct inode *inode, uid_t user, gid_t group);
struct file_status inode_status(const struct inode *inode);
int inode_permit(const struct inode *inode, int access);

/* It has no name yet. `target` is a link's. */
int inode_create(const struct inode *parent, mode_t mode, const char *target, struct inode *inode);

/* For an inode that has lost a name or a handle: frees it if it has neither left. */
int inode_release(struct inode *inode);

static inline uint64_t inode_size(const struct inode *inode) {
    return S_ISREG(inode->disk.i_mode) ? EXT2_I_SIZE(&inode->disk) : inode->disk.i_size;
}

/* ---- open_inodes.c: those with a handle or a mapping ---- */

struct open_inode {
    struct open_inode *next;
    struct volume *volume;
    ext2_ino_t number;
    uint32_t handles;
    struct stand_in stand_in;
    bool may_be_linked;
    bool is_directory;
    ext2_ino_t parent; /* This and the next are its latest name, for events. 0 if it has none. */
    char name[EXT2_NAME_LEN + 1];
};

struct open_inode *open_inode_find(const struct volume *volume, ext2_ino_t number);
struct open_inode *open_inode_add(const struct inode *inode);
void open_inode_drop_if_unused(struct open_inode *open);

/* Frees every inode that only a handle keeps, as the service ends. */
void open_inodes_abandon(const struct volume *volume);

/* ---- events.c: inotify. A mask is one of its events. ---- */

void events_name_open(struct open_inode *open, ext2_ino_t parent, const char *name);

/* These two tell the file's watchers and its directory's. */
void events_of_open(const struct open_inode *open, uint32_t mask);
void events_of_place(const struct place *place, const struct inode *inode, uint32_t mask);

/* These tell only the directory's, and only the file's. */
void events_of_entry(const struct inode *parent, const char *name, const struct inode *inode,
                     uint32_t mask, uint32_t cookie);
void events_of_inode(const struct inode *inode, uint32_t mask);

static inline const char *last_name_of(const struct place *place) {
    const char *slash = strrchr(place->path, '/');
    return slash ? slash + 1 : "";
}

/* ---- blocks.c: where a file's blocks are ---- */

struct location {
    uint32_t block;    /* 0 in a hole */
    bool is_unwritten; /* allocated, and read as zeros */
    uint64_t span;     /* at least this many blocks from here are of the same kind */
};

uint64_t blocks_most(const struct volume *volume);
int blocks_find(struct inode *inode, uint64_t index, struct location *location);
int blocks_allocate(struct volume *volume, uint32_t *block);

/* The library calls this for each block that it or blocks_allocate needs. */
errcode_t blocks_find_free(ext2_filsys fs, blk64_t goal, blk64_t *found);

/* Puts a new or unwritten block in its place. The caller stores the inode. */
int blocks_attach(struct inode *inode, uint64_t index, uint32_t block, bool is_new);
int blocks_release(struct inode *inode, uint64_t first, uint64_t end);

static inline bool has_data(struct location location) {
    return location.block && !location.is_unwritten;
}

/* ---- contents.c: a file's bytes on the volume, whatever a mapping holds ---- */

long contents_read(struct inode *inode, void *bytes, size_t size, uint64_t offset, bool direct);
long contents_write(struct inode *inode, const void *bytes, size_t size, uint64_t offset,
                    bool direct);
int contents_resize(struct inode *inode, uint64_t size);
int contents_reserve(struct inode *inode, uint64_t offset, uint64_t end, bool keeps_size);
int contents_punch(struct inode *inode, uint64_t offset, uint64_t end);
long contents_seek(struct inode *inode, uint64_t offset, bool to_data);

/* ---- mappings.c ---- */

/* A descriptor for the guest to map. It stays open until this thread's next request. */
int mappings_lend(struct open_inode *open, bool writable);

/* Brings what the guest stored through mappings to the volume. An inode loaded before is stale. */
int mappings_store(struct open_inode *open);
int mappings_store_all(const struct volume *volume);
void mappings_note_closed(struct open_inode *open);
void mappings_discard(struct open_inode *open);

/* ---- directories.c ---- */

/* The inode at the first `length` bytes of the place's path. */
int directory_walk(const struct place *place, size_t length, struct inode *inode);
int directory_find(struct inode *directory, const char *name, size_t length, struct inode *inode);
int directory_list(struct inode *directory, uint64_t position, struct listing *listing);
int directory_check_empty(const struct inode *directory);

/* Each loads the directory's inode again, may change it on the disk, and leaves link counts alone.
 */
int directory_add(struct inode *directory, const char *name, const struct inode *inode);
int directory_replace(struct inode *directory, const char *name, const struct inode *inode);
int directory_remove(struct inode *directory, const char *name);

/* ---- entries.c and directory_index.c: for an empty directory that is being freed ---- */

void entries_forget(const struct inode *directory);
void index_forget(const struct inode *directory);

/* ---- names.c and attributes.c: the backend's functions. All but the first take the lock. ---- */

int names_create(const struct place *place, mode_t mode, const char *target, struct inode *inode);
int ext2_make_directory(const struct place *place, mode_t mode);
int ext2_make_node(const struct place *place, mode_t mode);
int ext2_make_symlink(const struct place *place, const char *target);
int ext2_link(const struct place *existing, const struct place *place);
int ext2_remove(const struct place *place, bool directory);
int ext2_rename(const struct place *from, const struct place *to, unsigned flags);

int ext2_change_mode(const struct place *place, mode_t mode);
int ext2_change_owner(const struct place *place, uid_t user, gid_t group);
int ext2_set_times(const struct place *place, const struct timespec times[2]);
long ext2_get_attribute(const struct place *place, const char *name, void *value, size_t size);
long ext2_list_attributes(const struct place *place, char *names, size_t size);
int ext2_set_attribute(const struct place *place, const char *name, const void *value, size_t size,
                       int flags);
int ext2_remove_attribute(const struct place *place, const char *name);
