/* Operations on files and descriptors. */
#include "probe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 4096,
    PATTERN_PERIOD = 251, /* A prime, so that neighbouring blocks differ. */
    WRITTEN_BLOCKS = 256,
    LARGE_BLOCK_SIZE = 64 * 1024,
    LARGE_BLOCKS = 512,
};

static int file;
static uint64_t file_size;
static unsigned char pattern[BLOCK_SIZE + PATTERN_PERIOD];
static _Alignas(BLOCK_SIZE) unsigned char block[BLOCK_SIZE];
static _Alignas(BLOCK_SIZE) unsigned char large_block[LARGE_BLOCK_SIZE];
static uint64_t last_written[WRITTEN_BLOCKS];
static int event_set;
static int *counters;

/* What the data files hold from `offset` on. */
static const unsigned char *expected_at(uint64_t offset) {
    return pattern + offset % PATTERN_PERIOD;
}

static void fill_pattern(void) {
    for (size_t offset = 0; offset < sizeof pattern; offset++) {
        pattern[offset] = offset % PATTERN_PERIOD;
    }
}

static void open_file(void) {
    struct stat attributes = {0};
    fill_pattern();
    file = open(subject_path, O_RDONLY);
    require(file >= 0 && fstat(file, &attributes) == 0 && attributes.st_size > 0, "open");
    file_size = attributes.st_size;
}

/* The timed loops compare only the ends of what they read, or they would be timing memcmp. */
static void compare_whole_file(void) {
    for (uint64_t offset = 0; offset < file_size; offset += BLOCK_SIZE) {
        require(pread(file, block, BLOCK_SIZE, (off_t)offset) == BLOCK_SIZE, "pread");
        require(memcmp(block, expected_at(offset), BLOCK_SIZE) == 0, "pread");
    }
}

/* The sizes of the data files are powers of two. */
static void read_piece(uint64_t iteration, ssize_t size) {
    uint64_t offset = iteration * (uint64_t)size & (file_size - 1);
    require(pread(file, block, (size_t)size, (off_t)offset) == size, "pread");
    require(block[0] == expected_at(offset)[0], "pread");
    require(block[size - 1] == expected_at(offset)[size - 1], "pread");
}

static void read_byte(uint64_t iteration) {
    read_piece(iteration, 1);
}

static void read_block(uint64_t iteration) {
    read_piece(iteration, BLOCK_SIZE);
}

static void write_block(uint64_t iteration) {
    uint64_t index = iteration % WRITTEN_BLOCKS;
    off_t offset = (off_t)index * BLOCK_SIZE;
    require(pwrite(file, expected_at(iteration), BLOCK_SIZE, offset) == BLOCK_SIZE, "pwrite");
    last_written[index] = iteration;
}

static void create_file(void) {
    fill_pattern();
    file = open(subject_path, O_RDWR | O_CREAT | O_EXCL, 0600);
    require(file >= 0, "open");
    for (uint64_t index = 0; index < WRITTEN_BLOCKS; index++) {
        write_block(index);
    }
}

static void compare_written_file(void) {
    for (off_t index = 0; index < WRITTEN_BLOCKS; index++) {
        require(pread(file, block, BLOCK_SIZE, index * BLOCK_SIZE) == BLOCK_SIZE, "pread");
        require(memcmp(block, expected_at(last_written[index]), BLOCK_SIZE) == 0, "pwrite");
    }
    require(unlink(subject_path) == 0, "unlink");
}

static void map_block(uint64_t iteration) {
    uint64_t offset = iteration * BLOCK_SIZE & (file_size - 1);
    unsigned char *page = mmap(NULL, BLOCK_SIZE, PROT_READ, MAP_PRIVATE, file, (off_t)offset);
    require(page != MAP_FAILED && *page == *expected_at(offset), "mmap");
    require(munmap(page, BLOCK_SIZE) == 0, "munmap");
}

static void measure_file(void) {
    open_file();
    require(close(file) == 0, "close");
}

static void call_stat(uint64_t iteration) {
    (void)iteration;
    struct stat attributes;
    require(stat(subject_path, &attributes) == 0 && attributes.st_size == (off_t)file_size, "stat");
}

static void stat_missing_name(uint64_t iteration) {
    (void)iteration;
    struct stat attributes;
    require(stat(subject_path, &attributes) == -1 && errno == ENOENT, "stat");
}

static void open_and_close(uint64_t iteration) {
    (void)iteration;
    int descriptor = open(subject_path, O_RDONLY);
    require(descriptor >= 0, "open");
    require(close(descriptor) == 0, "close");
}

static void hold_files_open(void) {
    for (uint64_t count = 0; count < crowd_size; count++) {
        require(open(subject_path, O_RDONLY) >= 0, "open");
    }
}

static void watch_counters(void) {
    event_set = epoll_create1(0);
    counters = calloc(crowd_size, sizeof *counters);
    require(event_set >= 0 && counters != NULL, "epoll_create1");
    for (uint64_t index = 0; index < crowd_size; index++) {
        struct epoll_event event = {.events = EPOLLIN, .data.u64 = index};
        counters[index] = eventfd(0, 0);
        require(epoll_ctl(event_set, EPOLL_CTL_ADD, counters[index], &event) == 0, "epoll_ctl");
    }
}

static void read_large_block(uint64_t iteration) {
    uint64_t offset = iteration * LARGE_BLOCK_SIZE & (file_size - 1);
    require(pread(file, large_block, LARGE_BLOCK_SIZE, (off_t)offset) == LARGE_BLOCK_SIZE, "pread");
    require(large_block[LARGE_BLOCK_SIZE - 1] == *expected_at(offset + LARGE_BLOCK_SIZE - 1),
            "pread");
}

static void write_large_block(uint64_t iteration) {
    off_t offset = (off_t)(iteration % LARGE_BLOCKS) * LARGE_BLOCK_SIZE;
    large_block[0] = (unsigned char)(iteration % LARGE_BLOCKS);
    require(pwrite(file, large_block, LARGE_BLOCK_SIZE, offset) == LARGE_BLOCK_SIZE, "pwrite");
}

static void compare_large_blocks(void) {
    for (off_t index = 0; index < LARGE_BLOCKS; index++) {
        require(pread(file, block, 1, index * LARGE_BLOCK_SIZE) == 1, "pread");
        require(block[0] == (unsigned char)index, "pwrite");
    }
}

static void signal_any_counter(uint64_t iteration) {
    uint64_t index = scatter(iteration, crowd_size);
    struct epoll_event events[2];
    eventfd_t value;
    require(eventfd_write(counters[index], 1) == 0, "write");
    require(epoll_wait(event_set, events, 2, -1) == 1 && events[0].data.u64 == index, "epoll_wait");
    require(eventfd_read(counters[index], &value) == 0 && value == 1, "read");
}

const struct operation file_operations[] = {
    {"pread-1", read_byte, open_file, compare_whole_file},
    {"pread-4k", read_block, open_file, compare_whole_file},
    {"pwrite", write_block, create_file, compare_written_file},
    {"pread-64k", read_large_block, open_file, compare_whole_file},
    {"pwrite-64k", write_large_block, create_file, compare_large_blocks},
    {"mmap-file", map_block, open_file, NULL},
    {"stat", call_stat, measure_file, NULL},
    {"stat-missing", stat_missing_name, NULL, NULL},
    {"open-close", open_and_close, hold_files_open, NULL},
    {"epoll", signal_any_counter, watch_counters, NULL},
    {0},
};
