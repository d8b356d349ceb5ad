/* Builds a tree of files, has mke2fs copy it into each image, and finds the landmarks there. */
#include "volume_images.h"

#include "file_tree.h"
#include "harness.h"
#include "isolation.h"

#include "lib/confine/descriptors.h"

#include <ext2fs/ext2fs.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TREE "/scratch/tree"
#define DRAFT "/scratch/draft"
#define PLAIN "none,sparse_super,large_file,filetype,ext_attr,dir_index"
#define EXTENTS PLAIN ",extent,huge_file,flex_bg,dir_nlink"
#define FIXED_ID "01234567-89ab-cdef-0123-456789abcdef"

enum {
    MANY_NAMES = 1000,   /* more than the smallest index in memory holds */
    INDEXED_NAMES = 420, /* enough for a tree of two levels */
    LONG_NAME_LENGTH = 240,
    SPARSE_PIECES = 6, /* more extents than an inode holds */
    SPARSE_GAP = 60 * 1024,
};

/* The first is what `liteshield volume create` makes. Checksums keep most damage from the last. */
static const struct format {
    const char *features;
    const char *block_size;
    const char *inode_size;
    bool has_trees;
} formats[IMAGE_COUNT] = {
    {PLAIN, "4096", "256", false},
    {PLAIN, "1024", "128", true},
    {EXTENTS, "1024", "256", false},
    {EXTENTS ",64bit,metadata_csum", "1024", "256", true},
};

/* seeds/ext2.py has the same order. */
static const char *const marked_files[MARKED_FILES] = {"/",    "file",    "dir",   "dir/link",
                                                       "many", "indexed", "sparse"};

static void add_names(const char *directory, const char *prefix, int count) {
    need(mkdir(directory, 0777), directory);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/%s%d", directory, prefix, i);
        need(link(TREE "/dir/file", path), path);
    }
}

static void add_sparse_file(void) {
    AUTO_CLOSE int fd = (int)need(open(TREE "/sparse", O_WRONLY | O_CREAT, 0666), "make a file");
    for (off_t piece = 0; piece < SPARSE_PIECES; piece++) {
        need(pwrite(fd, "text", 4, piece * SPARSE_GAP), "fill a file");
    }
}

static void make_tree(void) {
    char long_name[LONG_NAME_LENGTH + 1] = "";
    memset(long_name, 'n', LONG_NAME_LENGTH);
    need(mkdir(TREE, 0777) | mkdir(TREE "/hidden", 0777), "make a directory");
    AUTO_CLOSE int tree = (int)need(open(TREE, O_RDONLY), "open a directory");
    file_tree_fill(tree);
    write_file(TREE "/hidden/file", file_tree_secret);
    write_file(TREE "/dir/file", "some text\n");
    need(symlink(long_name, TREE "/dir/link"), "make a link");
    add_sparse_file();
    add_names(TREE "/many", "", MANY_NAMES);
    add_names(TREE "/indexed", long_name, INDEXED_NAMES);
}

static void run(const char *const *words) {
    static const char *const environment[] = {"PATH=/usr/sbin:/sbin", "EXT2FS_NO_MTAB_OK=1", NULL};
    pid_t child = child_start(0);
    if (child == 0) {
        int null = open("/dev/null", O_WRONLY);
        need(dup2(null, STDOUT_FILENO) | dup2(null, STDERR_FILENO), "silence a program");
        environ = (char **)environment;
        need(execvp(words[0], (char *const *)words), words[0]);
    }
    need(child_wait(child) == 0 ? 0 : -1, words[0]);
}

static void format_draft(const struct format *format) {
    static const char options[] = "nodiscard,hash_seed=" FIXED_ID;
    run((const char *const[]){"mke2fs", "-qF",
                              "-t",     "ext2",
                              "-m0",    "-N64",
                              "-O",     format->features,
                              "-b",     format->block_size,
                              "-I",     format->inode_size,
                              "-U",     FIXED_ID,
                              "-E",     options,
                              "-d",     TREE,
                              DRAFT,    NULL});
    if (format->has_trees) {
        run((const char *const[]){"e2fsck", "-fyD", DRAFT, NULL});
    }
}

static struct landmark block_at(ext2_filsys fs, blk64_t block) {
    return (struct landmark){block * fs->blocksize, fs->blocksize};
}

struct cursor {
    struct landmark *next;
    struct landmark *last;
};

// NOLINTNEXTLINE(readability-non-const-parameter): the library's signature
static int mark_block(ext2_filsys fs, blk64_t *block, e2_blkcnt_t index, blk64_t map, int position,
                      void *context) {
    (void)index;
    (void)map;
    (void)position;
    struct cursor *cursor = context;
    *cursor->next = block_at(fs, *block);
    cursor->next += cursor->next < cursor->last;
    return 0;
}

/* The inode stands in for the blocks that the file lacks. */
static void mark_file(ext2_filsys fs, const char *path, struct landmark *landmarks) {
    ext2_ino_t number;
    need(-labs(ext2fs_namei(fs, EXT2_ROOT_INO, EXT2_ROOT_INO, path, &number)), path);
    size_t size = EXT2_INODE_SIZE(fs->super);
    size_t table = block_at(fs, ext2fs_inode_table_loc(fs, 0)).offset;
    for (size_t i = 0; i < LANDMARKS_OF_FILE; i++) {
        landmarks[i] = (struct landmark){table + (number - 1) * size, size};
    }
    struct cursor cursor = {landmarks + 1, landmarks + LANDMARKS_OF_FILE - 1};
    ext2fs_block_iterate3(fs, number, BLOCK_FLAG_READ_ONLY, NULL, mark_block, &cursor);
}

static void find_landmarks(ext2_filsys fs, struct landmark *landmarks) {
    size_t descriptors = block_at(fs, fs->super->s_first_data_block + 1).offset;
    size_t block_bitmap = block_at(fs, ext2fs_block_bitmap_loc(fs, 0)).offset;
    size_t inode_bitmap = block_at(fs, ext2fs_inode_bitmap_loc(fs, 0)).offset;
    *landmarks++ = (struct landmark){SUPERBLOCK_OFFSET, SUPERBLOCK_SIZE};
    *landmarks++ = (struct landmark){descriptors, EXT2_DESC_SIZE(fs->super)};
    *landmarks++ = (struct landmark){block_bitmap, fs->super->s_blocks_count / 8};
    *landmarks++ = (struct landmark){inode_bitmap, fs->super->s_inodes_count / 8};
    for (size_t i = 0; i < MARKED_FILES; i++) {
        mark_file(fs, marked_files[i], landmarks + i * LANDMARKS_OF_FILE);
    }
}

static void fill_free_blocks(ext2_filsys fs, char *bytes) {
    for (blk64_t block = 1; block < fs->super->s_blocks_count; block++) {
        struct landmark place = block_at(fs, block);
        for (size_t offset = 0;
             offset < place.size && !ext2fs_test_block_bitmap2(fs->block_map, block);
             offset += SECRET_SIZE) {
            memcpy(bytes + place.offset + offset, file_tree_secret, SECRET_SIZE);
        }
    }
}

void volume_image_make(size_t index, struct volume_image *image) {
    if (access(TREE, F_OK) < 0) {
        make_tree();
    }
    AUTO_CLOSE int fd = (int)need(open(DRAFT, O_RDWR | O_CREAT | O_TRUNC, 0644), "make an image");
    need(ftruncate(fd, IMAGE_SIZE), "make an image");
    format_draft(&formats[index]);
    need(pread(fd, image->bytes, IMAGE_SIZE, 0), "read an image");
    ext2_filsys fs;
    need(-labs(ext2fs_open(DRAFT, EXT2_FLAG_64BITS, 0, 0, unix_io_manager, &fs)), "open an image");
    need(-labs(ext2fs_read_bitmaps(fs)), "read an image");
    find_landmarks(fs, image->landmarks);
    fill_free_blocks(fs, image->bytes);
    ext2fs_close_free(&fs);
}
