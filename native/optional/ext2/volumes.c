/* A volume's life: opened, loaded, written back from time to time, and closed at the end. */
#include "optional/ext2/ext2.h"

#include "fs/threads.h"
#include "fs/tree.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_CACHE_SIZE = 128 << 20,
    CACHE_SHARE_OF_LIMIT = 8,
    CACHE_BYTES_PER_INDEX_RECORD = 64,
    HEAP_SIZE = 16 << 20,
    IMAGE_BYTES_PER_HEAP_BYTE = 2048, /* for the bitmaps and the groups' descriptors */
    CACHED_INODES = 32,
    SPARE_BLOCKS = 8, /* the most that one step takes, with the maps that lead to its block */
    WRITE_BACK_SECONDS = 5,
};

static struct volume *volumes;
static size_t volume_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t write_back_wanted;
static bool write_back_is_due;

int volumes_lock(void) {
    return pthread_mutex_lock(&lock);
}

void volumes_unlock(const int *held) {
    (void)held;
    for (size_t i = 0; i < volume_count && !write_back_is_due; i++) {
        if (volumes[i].cache.queued) {
            write_back_is_due = true;
            sem_post(&write_back_wanted);
        }
    }
    pthread_mutex_unlock(&lock);
}

int volume_damaged(struct volume *volume, const char *what) {
    if (!volume->is_damaged) {
        char text[PATH_MAX + 256];
        (void)snprintf(text, sizeof text, "the volume %s is corrupt: %s (%s)", volume->image.path,
                       what, volume->image.origin);
        print_message("error", text, DAMAGE_HINT);
        volume->is_damaged = true;
    }
    return -EUCLEAN;
}

int volume_error(struct volume *volume, errcode_t code) {
    switch (code) {
    case EXT2_ET_BLOCK_ALLOC_FAIL:
    case EXT2_ET_INODE_ALLOC_FAIL:
    case EXT2_ET_DIR_NO_SPACE:
    case EXT2_ET_EA_NO_SPACE:
        return -ENOSPC;
    case EXT2_ET_FILE_NOT_FOUND:
        return -ENOENT;
    case EXT2_ET_EA_KEY_NOT_FOUND:
        return -ENODATA;
    case EXT2_ET_MISSING_EA_FEATURE:
        return -EOPNOTSUPP;
    case EXT2_ET_FILE_TOO_BIG:
        return -EFBIG;
    case EXT2_ET_NO_MEMORY:
        return -ENOMEM;
    default:
        return code < EXT2_ET_BASE ? (int)-code : volume_damaged(volume, error_message(code));
    }
}

int volume_check_changeable(const struct volume *volume) {
    if (volume->cache.lost_write) {
        return -EIO;
    }
    return volume->is_damaged ? -EROFS : 0;
}

int volume_check_room(const struct volume *volume) {
    return ext2fs_free_blocks_count(volume->fs->super) > SPARE_BLOCKS ? 0 : -ENOSPC;
}

int volume_stat(struct volume *volume, struct statfs *status) {
    HOLD_VOLUMES;
    struct ext2_super_block *super = volume->fs->super;
    blk64_t free_blocks = ext2fs_free_blocks_count(super);
    *status = (struct statfs){
        .f_type = EXT2_SUPER_MAGIC,
        .f_bsize = volume->fs->blocksize,
        .f_frsize = volume->fs->blocksize,
        .f_blocks = ext2fs_blocks_count(super),
        .f_bfree = free_blocks,
        .f_bavail = free_blocks > SPARE_BLOCKS ? free_blocks - SPARE_BLOCKS : 0,
        .f_files = super->s_inodes_count,
        .f_ffree = super->s_free_inodes_count,
        .f_namelen = EXT2_NAME_LEN,
        .f_flags = stored_mount_flags(volume->mount),
    };
    return 0;
}

static int write_back(struct volume *volume, ext2_ino_t number) {
    HOLD_VOLUMES;
    int error =
        number ? mappings_store(open_inode_find(volume, number)) : mappings_store_all(volume);
    int flushed = cache_flush(&volume->cache);
    error = error ? error : flushed;
    return error ? error : volume->cache.lost_write;
}

int volume_sync(struct volume *volume, ext2_ino_t number) {
    int error = write_back(volume, number);
    if (!error && fsync(volume->image.fd) < 0) {
        error = -errno;
        HOLD_VOLUMES;
        volume->cache.lost_write = error; /* The host reports a failed write only once. */
    }
    return error;
}

int volumes_sync_mappings(void) {
    int error = 0;
    for (size_t i = 0; i < volume_count && !error; i++) {
        error = volumes[i].fs->flags & EXT2_FLAG_RW ? volume_sync(&volumes[i], 0) : 0;
    }
    return error;
}

static void pause_before_write_back(void) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &until);
    until.tv_sec += WRITE_BACK_SECONDS;
    sem_clockwait(&write_back_wanted, CLOCK_MONOTONIC, &until); /* Nobody posts meanwhile. */
}

/* Pages that fail stay dirty, and whoever flushes them next gets the error. */
static _Noreturn void write_back_when_dirty(void) {
    for (;;) {
        sem_wait(&write_back_wanted);
        pause_before_write_back();
        HOLD_VOLUMES;
        for (size_t i = 0; i < volume_count; i++) {
            cache_flush(&volumes[i].cache);
        }
        write_back_is_due = false;
    }
}

/* Everything else is durable before the superblock says that it is. */
static int write_state(struct volume *volume, uint16_t state) {
    ext2_filsys fs = volume->fs;
    fs->super->s_state = state;
    ext2fs_mark_super_dirty(fs);
    int error = volume_error(volume, ext2fs_flush2(fs, EXT2_FLAG_FLUSH_NO_SYNC));
    return error || fsync(volume->image.fd) == 0 ? error : -errno;
}

static int close_volume(struct volume *volume) {
    int unstored = mappings_store_all(volume);
    open_inodes_abandon(volume);
    int error = cache_flush(&volume->cache);
    error = error ? error : volume->cache.lost_write;
    error = error ? error : write_state(volume, 0);
    if (!error) {
        error = write_state(volume, volume->is_damaged ? EXT2_ERROR_FS : EXT2_VALID_FS);
    }
    return error ? error : unstored;
}

bool volumes_close(void) {
    volumes_lock();
    bool is_whole = true;
    for (struct volume *volume = volumes; volume < volumes + volume_count; volume++) {
        int error = volume->fs && volume->fs->flags & EXT2_FLAG_RW ? close_volume(volume) : 0;
        if (error) {
            char text[PATH_MAX + 256];
            (void)snprintf(text, sizeof text, "cannot write everything to the volume %s: %s (%s)",
                           volume->image.path, strerror(-error), volume->image.origin);
            print_message("error", text, "what was not flushed with fsync may be lost");
            is_whole = false;
        }
    }
    return is_whole;
}

static uint64_t cache_size_for(const struct plan_mount *spec) {
    uint64_t share = plan->limits[LIMIT_MEMORY].amount / CACHE_SHARE_OF_LIMIT;
    if (spec->size) {
        return spec->size;
    }
    return share && share < DEFAULT_CACHE_SIZE ? share : DEFAULT_CACHE_SIZE;
}

void volumes_open(void) {
    if (!plan_has_mount(plan, MOUNT_EXT2)) {
        return;
    }
    volumes = must_allocate(plan->mount_count, sizeof *volumes);
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct plan_mount *spec = &plan->mounts[i];
        if (spec->type == MOUNT_EXT2) {
            struct volume *volume = &volumes[volume_count++];
            volume->image = (struct image){.path = spec->data,
                                           .origin = spec->origin,
                                           .pinned_path = plan_pinned_path(plan, spec->data)};
            image_open(&volume->image, spec->writable);
            cache_create(&volume->cache, &volume->image, cache_size_for(spec));
            volume->known_blocks = cache_reserve(KNOWN_BLOCKS * sizeof(struct known_block));
            uint64_t cached = (uint64_t)volume->cache.capacity * volume->image.block_size;
            index_table_create(&volume->index, cached / CACHE_BYTES_PER_INDEX_RECORD);
        }
    }
}

/* The library allocates, and the filter has no call that would grow the heap. This is its bound. */
static void reserve_heap(void) {
    size_t size = HEAP_SIZE;
    for (size_t i = 0; i < volume_count; i++) {
        size += volumes[i].image.size / IMAGE_BYTES_PER_HEAP_BYTE;
    }
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    void *volatile heap = malloc(size);
    must(heap ? 0 : -1, "reserve memory for the volumes");
    free(heap);
}

/* The library prints such a complaint, about a number out of range, and then carries on. */
static void note_complaint(const char *who, long code, const char *format, va_list arguments) {
    (void)who;
    (void)code;
    (void)arguments;
    fail(DAMAGE_HINT, "a volume is corrupt: %s", format ? format : "a number is out of range");
}

static int compare_nothing(const void *first, const void *second) {
    return (first > second) - (first < second);
}

void volumes_prepare(void) {
    if (volume_count == 0) {
        return;
    }
    reserve_heap();
    initialize_ext2_error_table();
    set_com_err_hook(note_complaint);
    /* The first large qsort asks the kernel for the size of memory. */
    static char unsorted[2][1024];
    qsort(unsorted, sizeof unsorted / sizeof(long), sizeof(long), compare_nothing);
    if (plan_has_writable_volume(plan)) {
        sem_init(&write_back_wanted, 0, 0);
        threads_start(write_back_when_dirty);
    }
}

static void note_allocation(ext2_filsys fs, blk64_t block, int change) {
    struct volume *volume = fs->io->private_data;
    if (change < 0) {
        cache_forget(&volume->cache, (uint32_t)block);
        volume->allocation_goal =
            block < volume->allocation_goal ? (uint32_t)block : volume->allocation_goal;
    }
}

static void note_allocations(ext2_filsys fs, blk64_t first, blk_t count, int change) {
    for (blk_t i = 0; i < count; i++) {
        note_allocation(fs, first + i, change);
    }
}

static void load(struct volume *volume, bool writable) {
    errcode_t code = channel_open_filesystem(volume, writable ? EXT2_FLAG_RW : 0);
    code = code ? code : ext2fs_check_desc(volume->fs);
    code = code ? code : ext2fs_create_inode_cache(volume->fs, CACHED_INODES);
    code = code || !writable ? code : ext2fs_read_bitmaps(volume->fs);
    struct ext2_inode root = {0};
    code = code ? code : ext2fs_read_inode(volume->fs, EXT2_ROOT_INO, &root);
    if (code || !S_ISDIR(root.i_mode) || volume->fs->blocksize != volume->image.block_size) {
        fail(DAMAGE_HINT, "cannot use the volume %s: it is corrupt: %s (%s)", volume->image.path,
             code ? error_message(code) : "it has no root directory", volume->image.origin);
    }
    ext2fs_set_alloc_block_callback(volume->fs, blocks_find_free, NULL);
    ext2fs_set_block_alloc_stats_callback(volume->fs, note_allocation, NULL);
    ext2fs_set_block_alloc_stats_range_callback(volume->fs, note_allocations, NULL);
}

static void mark_in_use(struct volume *volume) {
    int error = volume->fs->flags & EXT2_FLAG_RW ? write_state(volume, 0) : 0;
    if (error) {
        fail(NULL, "cannot write to the volume %s: %s (%s)", volume->image.path, strerror(-error),
             volume->image.origin);
    }
}

void volumes_load(void) {
    HOLD_VOLUMES;
    struct volume *volume = volumes;
    for (size_t i = 0; i < plan->mount_count && volume_count > 0; i++) {
        struct mount *mount = tree_mount(i);
        if (is_volume(mount)) {
            load(volume, mount->spec->writable);
            volume->mount = mount;
            mount->volume = volume++;
            mount->backend = &ext2_backend;
            mount->writable = mount->spec->writable;
            mount->cacheable = !mount->writable; /* The lock keeps writers away. */
        }
    }
    for (size_t i = 0; i < volume_count; i++) {
        mark_in_use(&volumes[i]);
    }
}
