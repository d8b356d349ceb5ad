#include "kvm/page_tables.h"

#include "kvm/machine.h"
#include "kvm/regions.h"

#include <sys/mman.h>

enum {
    ENTRY_PRESENT = 0x1,
    ENTRY_WRITABLE = 0x2,
    ENTRY_USER = 0x4,
    ENTRY_ACCESSED = 0x20, /* Both are set in advance, so that nobody else writes an entry. */
    ENTRY_DIRTY = 0x40,

    TOP_SHIFT = 39,
    LEAF_SHIFT = 12,
    BITS_PER_LEVEL = 9,
};

static const uint64_t entry_no_execute = 1ULL << 63;

static uint64_t table_count = 1; /* The first is the root. */
static bool is_distrustful;

static uint64_t rights_for(int protection) {
    if (protection == PROT_NONE) {
        return 0;
    }
    return ENTRY_PRESENT | ENTRY_ACCESSED | (protection & ONLY_RING_0 ? 0 : ENTRY_USER) |
           (protection & PROT_WRITE ? ENTRY_WRITABLE | ENTRY_DIRTY : 0) |
           (protection & PROT_EXEC ? 0 : entry_no_execute);
}

/* Tables are never freed: where KVM keeps shadows of them, it would not see one being reused. */
static uint64_t new_table_entry(void) {
    if (table_count == MAX_PAGE_TABLES) {
        monitor_fail("map more than 60 GiB for one process", 0);
    }
    uint64_t physical = offsetof(struct system_area, tables) + table_count++ * PAGE_BYTES;
    return physical | ENTRY_PRESENT | ENTRY_WRITABLE | ENTRY_USER | ENTRY_ACCESSED;
}

/* The tables are in the machine's memory, so no entry is trusted to stay among them. */
static _Atomic uint64_t *table_behind(uint64_t entry) {
    uint64_t index = (entry - offsetof(struct system_area, tables)) / PAGE_BYTES;
    return system_area->tables[index % MAX_PAGE_TABLES];
}

/* The entry for a page, or NULL. `end` is where its table ends, or the absence of one. */
static _Atomic uint64_t *find_entry(uint64_t address, bool creates, uint64_t *end) {
    _Atomic uint64_t *table = system_area->tables[0];
    for (int shift = TOP_SHIFT; shift > LEAF_SHIFT; shift -= BITS_PER_LEVEL) {
        _Atomic uint64_t *entry = &table[(address >> shift) % ENTRIES_PER_TABLE];
        *end = round_up(address + 1, 1ULL << shift);
        if (!*entry && !creates) {
            return NULL;
        }
        if (!*entry) {
            *entry = new_table_entry();
        }
        table = table_behind(*entry);
    }
    return &table[(address >> LEAF_SHIFT) % ENTRIES_PER_TABLE];
}

void page_tables_set(uint64_t address, uint64_t physical, int protection) {
    uint64_t end;
    *find_entry(address, true, &end) = physical | rights_for(protection);
}

static void write_entries(guest_ptr address, guest_ptr end, uint64_t rights) {
    for (uint64_t table_end; address < end; address = table_end) {
        _Atomic uint64_t *entry = find_entry(address, false, &table_end);
        uint64_t value = entry && rights ? machine_physical_address(address) | rights : 0;
        for (; entry && address < lesser(end, table_end); address += PAGE_BYTES) {
            /* The host call that follows orders these before any flush. */
            atomic_store_explicit(entry++, value, memory_order_relaxed);
            value += value ? PAGE_BYTES : 0;
        }
    }
}

void page_tables_forget(guest_ptr start, guest_ptr end) {
    write_entries(start, end, 0);
}

void page_tables_refresh(guest_ptr start, guest_ptr end) {
    for (const struct region *region = regions_from(start); region && region->start < end;
         region = regions_from(region->end)) {
        if (!is_distrustful || !region->may_be_absent) {
            write_entries(region->start > start ? region->start : start, lesser(region->end, end),
                          rights_for(region->protection));
        }
    }
}

void page_tables_fill(guest_ptr address) {
    uint64_t end;
    find_entry(address, true, &end);
    page_tables_refresh(end - TABLE_SPAN, end);
}

void page_tables_distrust(void) {
    is_distrustful = true;
    for (const struct region *region = regions_from(0); region;
         region = regions_from(region->end)) {
        if (region->may_be_absent) {
            page_tables_forget(region->start, region->end);
        }
    }
}

bool page_tables_are_distrustful(void) {
    return is_distrustful;
}
