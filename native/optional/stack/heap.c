/*
 * lwIP's memory. A confined process cannot grow its heap, so addresses are reserved in advance, and
 * cost memory once they are used. Blocks come in powers of two and are reused at the same size.
 * When it is all taken, packets are dropped.
 *
 * These take the place of lwIP's own mem.c, whose hooks for an allocator differ between versions.
 */
#include "optional/stack/stack.h"

#include "lib/confine/fail.h"

#include <lwip/mem.h>
#include <sys/mman.h>

enum {
    HEAP_SIZE = 1 << 30,
    SMALLEST_ORDER = 6,
    LARGEST_ORDER = 17,
};

struct block {
    size_t order;
    struct block *next_free;
};

static char *unused;
static size_t unused_size;
static struct block *free_blocks[LARGEST_ORDER + 1];

void heap_setup(void) {
    unused = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    must(unused == MAP_FAILED ? -1 : 0, "reserve memory for the network stack");
    madvise(unused, HEAP_SIZE, MADV_NOHUGEPAGE);
    unused_size = HEAP_SIZE;
}

void *mem_malloc(size_t size) {
    if (size > ((size_t)1 << LARGEST_ORDER) - sizeof(struct block)) {
        return NULL;
    }
    size_t order = SMALLEST_ORDER;
    while ((size_t)1 << order < size + sizeof(struct block)) {
        order++;
    }
    struct block *block = free_blocks[order];
    if (block) {
        free_blocks[order] = block->next_free;
        return block + 1;
    }
    if (unused_size < (size_t)1 << order) {
        return NULL;
    }
    block = (struct block *)unused;
    block->order = order;
    unused += (size_t)1 << order;
    unused_size -= (size_t)1 << order;
    return block + 1;
}

void *mem_calloc(size_t count, size_t size) {
    size_t total;
    void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : mem_malloc(total);
    return memory ? memset(memory, 0, total) : NULL;
}

void mem_free(void *memory) {
    struct block *block = (struct block *)memory - 1;
    block->next_free = free_blocks[block->order];
    free_blocks[block->order] = block;
}

void *mem_trim(void *memory, size_t size) {
    (void)size;
    return memory;
}

void mem_init(void) {
}
