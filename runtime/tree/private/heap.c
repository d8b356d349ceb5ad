#include "tree/private/heap.h"

#include "host.h"
#include "text.h"

#include <sys/mman.h>

enum {
    MOST_RESIDENT_FREE = 16 * 1024 * 1024,
    PLACES_PER_PAGE = 1 << (PAGE_ORDER - SMALLEST_ORDER),
};

static struct heap *heap(void) {
    return &private_files()->heap;
}

/* A small block has the link in itself. A larger one may have given up all its pages. */
static uint32_t *link_of(struct block block) {
    return block.order < PAGE_ORDER
               ? heap_at(block.place)
               : &private_files()->next_free_pages[block.place / PLACES_PER_PAGE];
}

static struct block pop(uint32_t lists[ORDER_COUNT], uint32_t order) {
    struct block block = {lists[order], order};
    if (block.place) {
        journal_save(link_of(block), sizeof(uint32_t));
        JOURNAL_SET(lists[order], *link_of(block));
    }
    return block;
}

static void push(uint32_t lists[ORDER_COUNT], struct block block) {
    JOURNAL_SET(*link_of(block), lists[block.order]);
    JOURNAL_SET(lists[block.order], block.place);
}

static void count_resident(struct block block, int sign) {
    if (block.order >= PAGE_ORDER) {
        JOURNAL_SET(heap()->resident_free_size,
                    heap()->resident_free_size + (uint64_t)sign * block_size(block));
    }
}

/* The first page is left out, so that no block has the place 0, and so is the last. */
static uint32_t take_fresh_pages(uint32_t order) {
    uint64_t start = heap()->extent ? heap()->extent : PAGE_BYTES;
    if (start + (1ULL << order) >= areas.private_files.count) {
        return 0;
    }
    JOURNAL_SET(heap()->extent, start + (1ULL << order));
    return (uint32_t)(start >> SMALLEST_ORDER);
}

static uint32_t cut_from_page(uint32_t order) {
    uint32_t *unused = &heap()->unused[order];
    uint32_t place = *unused % PLACES_PER_PAGE ? *unused : take_fresh_pages(PAGE_ORDER);
    if (place) {
        JOURNAL_SET(*unused, place + (1U << (order - SMALLEST_ORDER)));
    }
    return place;
}

uint32_t heap_order_for(uint64_t size) {
    return size <= 1U << SMALLEST_ORDER ? SMALLEST_ORDER : 64 - (uint32_t)__builtin_clzll(size - 1);
}

struct block heap_take(uint64_t size) {
    uint32_t order = heap_order_for(size);
    if (order >= ORDER_COUNT) {
        return (struct block){0};
    }
    struct block block = pop(heap()->free_resident, order);
    if (block.place) {
        count_resident(block, -1);
        return block;
    }
    block = pop(heap()->free_released, order);
    if (!block.place) {
        block.place = order < PAGE_ORDER ? cut_from_page(order) : take_fresh_pages(order);
    }
    return block;
}

void heap_give(struct block block) {
    if (block.place) {
        push(heap()->free_resident, block);
        count_resident(block, 1);
    }
}

void heap_give_later(struct block block) {
    if (block.place) {
        heap()->given_later[heap()->given_later_count] = block;
        JOURNAL_SET(heap()->given_later_count, heap()->given_later_count + 1);
    }
}

struct block heap_take_text(const char *text, size_t length) {
    struct block block = heap_take(length + 1);
    if (block.place) {
        ((char *)memcpy(heap_at(block.place), text, length))[length] = '\0';
    }
    return block;
}

/* A sandbox that can write nowhere frees no block this large, and its filter lacks the call. */
void heap_trim(void) {
    while (heap()->given_later_count > 0) {
        JOURNAL_SET(heap()->given_later_count, heap()->given_later_count - 1);
        heap_give(heap()->given_later[heap()->given_later_count]);
        journal_commit();
    }
    uint32_t order = ORDER_COUNT - 1;
    while (heap()->resident_free_size > MOST_RESIDENT_FREE && order >= PAGE_ORDER) {
        struct block block = pop(heap()->free_resident, order);
        if (!block.place) {
            order--;
            continue;
        }
        host(SYS_madvise, heap_at(block.place), block_size(block), MADV_REMOVE);
        count_resident(block, -1);
        push(heap()->free_released, block);
        journal_commit();
    }
}
