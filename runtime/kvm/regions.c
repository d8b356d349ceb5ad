#include "kvm/regions.h"

enum {
    MAX_REGIONS = 65536, /* a little over Linux's default for a process */
    MOST_ADDED_BY_A_CALL = 4,
};

static struct region regions[MAX_REGIONS];
static size_t region_count;

bool regions_have_room(void) {
    return region_count + MOST_ADDED_BY_A_CALL <= MAX_REGIONS;
}

static size_t index_from(guest_ptr address) {
    size_t low = 0;
    size_t high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].end > address) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

const struct region *regions_from(guest_ptr address) {
    size_t index = index_from(address);
    return index < region_count ? &regions[index] : NULL;
}

const struct region *regions_find(guest_ptr address) {
    const struct region *region = regions_from(address);
    return region && region->start <= address ? region : NULL;
}

bool regions_cover(guest_ptr start, guest_ptr end) {
    for (const struct region *region; start < end; start = region->end) {
        region = regions_find(start);
        if (!region) {
            return false;
        }
    }
    return true;
}

bool regions_overlap(guest_ptr start, guest_ptr end) {
    const struct region *region = regions_from(start);
    return region && region->start < end;
}

guest_ptr regions_find_gap(uint64_t size, uint64_t alignment, guest_ptr ceiling) {
    for (size_t above = index_from(ceiling);; above--) {
        guest_ptr top = above < region_count ? lesser(regions[above].start, ceiling) : ceiling;
        guest_ptr bottom = above > 0 ? regions[above - 1].end : GUEST_START;
        if (top >= size && round_down(top - size, alignment) >= bottom) {
            return round_down(top - size, alignment);
        }
        if (above == 0) {
            return 0;
        }
    }
}

static void insert_at(size_t index, struct region region) {
    if (region_count == MAX_REGIONS) {
        monitor_fail("keep track of more mappings", 0);
    }
    for (size_t i = region_count++; i > index; i--) {
        regions[i] = regions[i - 1];
    }
    regions[index] = region;
}

static void delete_between(size_t first, size_t end) {
    for (size_t i = end; i < region_count && first < end; i++) {
        regions[first + i - end] = regions[i];
    }
    region_count -= end - first;
}

/* Returns the index of the first region that starts at the address or later. */
static size_t split_at(guest_ptr address) {
    size_t index = index_from(address);
    if (index == region_count || regions[index].start >= address) {
        return index;
    }
    insert_at(index, regions[index]);
    regions[index].end = address;
    regions[index + 1].start = address;
    return index + 1;
}

static void join_to_next(size_t index) {
    struct region *lower = &regions[index];
    const struct region *upper = lower + 1;
    if (index + 1 < region_count && lower->end == upper->start &&
        lower->protection == upper->protection && lower->may_be_absent == upper->may_be_absent &&
        lower->contents == upper->contents) {
        lower->end = upper->end;
        delete_between(index + 1, index + 2);
    }
}

void regions_remove(guest_ptr start, guest_ptr end) {
    size_t first = split_at(start);
    delete_between(first, split_at(end));
}

void regions_add(struct region added) {
    regions_remove(added.start, added.end);
    size_t index = index_from(added.start);
    insert_at(index, added);
    join_to_next(index);
    if (index > 0) {
        join_to_next(index - 1);
    }
}
