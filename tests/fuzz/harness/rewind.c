/*
 * The variables are saved in a file, which is then mapped privately in their place. Dropping the
 * mapping's pages brings the file's back, so a rewind costs only as much as an input has touched.
 */
#include "rewind.h"

#include "harness.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096
};

extern char rewound_data_start[], rewound_data_end[]; /* from rewind.ld, like the next two */
extern char rewound_zeros_start[], rewound_zeros_end[];

static size_t distance(const char *start, const char *end) {
    return (uintptr_t)end - (uintptr_t)start;
}

/* A page holds the sanitiser's guards between the variables too. */
__attribute__((no_sanitize("address"))) static bool is_blank(const char *page) {
    const uint64_t *words = (const void *)page;
    uint64_t bits = 0;
    for (size_t i = 0; i < PAGE_BYTES / sizeof *words; i++) {
        bits |= words[i];
    }
    return bits == 0;
}

/* The raw calls pass the sanitiser by, which would object to those guards and then forget them. */
static void save(char *start, size_t size) {
    int file = (int)need(memfd_create("variables", 0), "create a file");
    need(ftruncate(file, (off_t)size), "size a file");
    for (size_t offset = 0; offset < size; offset += PAGE_BYTES) {
        if (!is_blank(start + offset)) {
            need(syscall(SYS_pwrite64, file, start + offset, PAGE_BYTES, offset), "save a page");
        }
    }
    need(syscall(SYS_mmap, start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0L),
         "map the variables");
    close(file);
}

static void restore(char *start, size_t size) {
    need(madvise(start, size, MADV_DONTNEED), "restore the variables");
}

static void for_both_parts(void (*action)(char *start, size_t size)) {
    action(rewound_data_start, distance(rewound_data_start, rewound_data_end));
    action(rewound_zeros_start, distance(rewound_zeros_start, rewound_zeros_end));
}

void rewind_mark(void) {
    for_both_parts(save);
}

void rewind_to_mark(void) {
    for_both_parts(restore);
}
