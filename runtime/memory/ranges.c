#include "memory/ranges.h"

#include "tables.h"

#include <sys/mman.h>

static const uintptr_t lowest_address = 0x10000;
static const uintptr_t end_of_addresses = 1UL << 47;

/*
 * No guest dumps core, so this advice changes nothing. It stops with EINVAL at a special mapping,
 * such as the vDSO, which is then narrowed down.
 */
bool range_is_mapped(uintptr_t address, size_t size) {
    for (size_t step = size; size > 0;) {
        long result = host(SYS_madvise, address, step, MADV_DODUMP);
        if (result == -ENOMEM) {
            return false;
        }
        if (result == -EINVAL && step > PAGE_BYTES) {
            step = page_floor(step / 2);
        } else {
            address += step;
            size -= step;
            step = size;
        }
    }
    return true;
}

/* A mapping without a type is never made, but Linux says so only once it has found the place free.
 */
static long try_place(uintptr_t address, size_t size) {
    return host(SYS_mmap, address, size, PROT_NONE, MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

static bool is_free(uintptr_t address, size_t size) {
    return try_place(address, size) != -EEXIST;
}

static bool is_addressable(uintptr_t address, size_t size) {
    return try_place(address + size - PAGE_BYTES, PAGE_BYTES) != -ENOMEM;
}

/* The end of the longest range from `start` of which the test holds. */
static uintptr_t extend(uintptr_t start, uintptr_t limit, bool (*holds)(uintptr_t, size_t)) {
    for (size_t step = end_of_addresses / 2; step >= PAGE_BYTES; step /= 2) {
        if (step <= limit - start && holds(start, step)) {
            start += step;
        }
    }
    return start;
}

static long visit_between(uintptr_t start, uintptr_t limit, range_visitor *visit, void *context) {
    long result = 0;
    while (result == 0 && (start = extend(start, limit, is_free)) < limit) {
        uintptr_t end = extend(start + PAGE_BYTES, limit, range_is_mapped);
        result = visit(start, end - start, context);
        start = end;
    }
    return result;
}

long ranges_visit_mapped(range_visitor *visit, void *context) {
    uintptr_t shared_end = page_ceiling((uintptr_t)shared + areas.size);
    uintptr_t end = extend(shared_end, end_of_addresses, is_addressable);
    long result = visit_between(lowest_address, (uintptr_t)shared, visit, context);
    return result < 0 ? result : visit_between(shared_end, end, visit, context);
}
