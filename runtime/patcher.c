/*
 * A patch always replaces one whole instruction with a jump of the same length, in a single store.
 * So no thread can be half-way through it, and any jump into the code still finds an instruction.
 *
 *   mov $number, %eax   becomes   jmp trampoline     The `syscall` stays, for code that jumps to
 * it. syscall                       syscall
 *
 * Where no such `mov` comes first, the `syscall` itself becomes a two-byte jump to an island: a
 * full jump hidden in alignment padding nearby. The padding stays harmless to code that runs
 * through it. A site that fits neither form keeps trapping, which is only slower.
 */
#include "patcher.h"

#include "text.h"
#include "thread.h"

#include <sys/mman.h>

enum {
    TRAPS_BEFORE_PATCHING = 24, /* A patch costs about as much as this many. */
    COUNTER_COUNT = 256,
    MAX_REGIONS = 256,
    MAX_TRAMPOLINE_PAGES = 64,
    TRAMPOLINE_SIZE = 32,
    CACHE_LINE = 64,
    JUMP_SIZE = 5,
    SYSCALL_SIZE = 2,
    SHORT_REACH = 120,
    OPCODE_MOV_EAX = 0xb8,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    OPCODE_RETURN = 0xc3,
    OPCODE_BREAKPOINT = 0xcc,
};

static const intptr_t jump_reach = 0x7ff00000;

extern const char syscall_entry[];

static struct region {
    uintptr_t start;
    uintptr_t end;
} regions[MAX_REGIONS];
static _Atomic size_t region_count;

static struct trampoline_page {
    uintptr_t address;
    size_t used;
} pages[MAX_TRAMPOLINE_PAGES];
static size_t page_count;

/* Threads race on these, which at worst patches a little early or late. */
static struct counter {
    uintptr_t site;
    uint32_t traps;
} counters[COUNTER_COUNT];

void patcher_add_code(uintptr_t start, size_t size) {
    lock_acquire(&memory_lock);
    if (region_count < MAX_REGIONS) {
        regions[region_count++] = (struct region){start, start + size};
    }
    lock_release(&memory_lock);
}

void patcher_forget_code(uintptr_t start, size_t size) {
    lock_acquire(&memory_lock);
    for (size_t i = 0; i < region_count;) {
        if (regions[i].start < start + size && start < regions[i].end) {
            regions[i] = regions[--region_count];
        } else {
            i++;
        }
    }
    lock_release(&memory_lock);
}

static const struct region *find_region(uintptr_t site) {
    for (size_t i = 0; i < region_count; i++) {
        if (regions[i].start <= site && site < regions[i].end) {
            return &regions[i];
        }
    }
    return NULL;
}

static bool is_near(uintptr_t first, uintptr_t second) {
    intptr_t distance = (intptr_t)(first - second);
    return distance > -jump_reach && distance < jump_reach;
}

/* Searches downwards, because a program's heap grows up from its end. */
static uintptr_t map_page_near(uintptr_t site) {
    for (uintptr_t distance = 0; distance < (uintptr_t)jump_reach / 2 && distance < site;
         distance = distance ? 2 * distance : 0x10000) {
        long page = host(SYS_mmap, distance ? page_floor(site - distance) : 0, PAGE_BYTES,
                         PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (is_error(page)) {
            return 0;
        }
        if (is_near((uintptr_t)page, site)) {
            return (uintptr_t)page;
        }
        host(SYS_munmap, page, PAGE_BYTES);
    }
    return 0;
}

static uintptr_t allocate_trampoline(uintptr_t site) {
    struct trampoline_page *page = pages;
    while (page < pages + page_count &&
           (page->used == PAGE_BYTES || !is_near(page->address, site))) {
        page++;
    }
    if (page == pages + page_count) {
        uintptr_t address = page_count < MAX_TRAMPOLINE_PAGES ? map_page_near(site) : 0;
        if (!address) {
            return 0;
        }
        pages[page_count++] = (struct trampoline_page){.address = address};
    }
    page->used += TRAMPOLINE_SIZE;
    return page->address + page->used - TRAMPOLINE_SIZE;
}

static bool set_writable(uintptr_t start, uintptr_t end, bool writable) {
    return host(SYS_mprotect, page_floor(start), page_ceiling(end) - page_floor(start),
                PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0)) == 0;
}

/* `load` is the replaced `mov`, or NULL. */
static uintptr_t make_trampoline(uintptr_t site, const uint8_t *load) {
    uintptr_t address = allocate_trampoline(site);
    if (!address || !set_writable(address, address + TRAMPOLINE_SIZE, true)) {
        return 0;
    }
    struct __attribute__((packed)) {
        uint8_t load_return_address[3]; /* lea return(%rip), %rcx */
        int32_t return_distance;
        uint8_t load_entry[2]; /* movabs $syscall_entry, %r11 */
        uint64_t entry;
        uint8_t jump[3]; /* jmp *%r11 */
    } code = {{0x48, 0x8d, 0x0d}, 0, {0x49, 0xbb}, (uintptr_t)syscall_entry, {0x41, 0xff, 0xe3}};
    size_t offset = load ? JUMP_SIZE : 0;
    code.return_distance = (int32_t)(site + SYSCALL_SIZE - (address + offset + 7));
    if (load) {
        memcpy((void *)address, load, offset);
    }
    memcpy((void *)(address + offset), &code, sizeof code);
    set_writable(address, address + TRAMPOLINE_SIZE, false);
    return address;
}

static bool fits_one_line(uintptr_t address, size_t size) {
    return address % CACHE_LINE + size <= CACHE_LINE;
}

/* A store within one cache line is seen whole or not at all, by instruction fetch too. */
static void store_at_once(uintptr_t address, const uint8_t *bytes, size_t size) {
    uintptr_t word_address = fits_one_line(address, 8) ? address : (address | (CACHE_LINE - 1)) - 7;
    uint64_t word;
    memcpy(&word, (const void *)word_address, sizeof word);
    memcpy((uint8_t *)&word + (address - word_address), bytes, size);
    __asm__ volatile("movq %1, (%0)" : : "r"(word_address), "r"(word) : "memory");
}

static void encode_jump(uint8_t *bytes, uintptr_t from, uintptr_t to) {
    int32_t distance = (int32_t)(to - (from + JUMP_SIZE));
    bytes[0] = OPCODE_JUMP;
    memcpy(bytes + 1, &distance, sizeof distance);
}

/*
 * The five bytes might be the tail of a longer instruction that ends with the same number: a `mov`
 * to %r8d, or one to memory whose displacement is 0xb8. Anything that looks like those is left out.
 */
static bool starts_with_load(const uint8_t *site, uint32_t number) {
    const uint8_t *load = site - JUMP_SIZE;
    bool may_be_a_tail =
        load[-1] == 0x41 || load[-1] == 0x49 || load[-2] == 0xc7 || load[-3] == 0xc7;
    return load[0] == OPCODE_MOV_EAX && memcmp(load + 1, &number, sizeof number) == 0 &&
           !may_be_a_tail && fits_one_line((uintptr_t)load, JUMP_SIZE);
}

static void patch_load(uintptr_t site) {
    uintptr_t load = site - JUMP_SIZE;
    uintptr_t trampoline = make_trampoline(site, (const uint8_t *)load);
    if (trampoline && set_writable(load, site, true)) {
        uint8_t jump[JUMP_SIZE];
        encode_jump(jump, load, trampoline);
        store_at_once(load, jump, sizeof jump);
        set_writable(load, site, false);
    }
}

enum padding {
    PADDING_NONE,
    PADDING_LONG_NOP,  /* nopl 0(%rax,%rax): with a jump as its last five bytes it is still a nop */
    PADDING_SEVEN_NOP, /* nopl 0(%rax): it becomes a short jump over the island */
    PADDING_BREAKPOINTS,
};

/* The island would be the five bytes before `end`. */
static enum padding padding_before(const uint8_t *end) {
    static const uint8_t long_nop[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    static const uint8_t seven_nop[] = {0x0f, 0x1f, 0x80, 0, 0, 0, 0};
    if (memcmp(end - sizeof long_nop, long_nop, sizeof long_nop) == 0) {
        return fits_one_line((uintptr_t)end - JUMP_SIZE, JUMP_SIZE) ? PADDING_LONG_NOP
                                                                    : PADDING_NONE;
    }
    /* The shorter patterns count only where padding ends: at a multiple of eight. */
    if ((uintptr_t)end % 8 != 0) {
        return PADDING_NONE;
    }
    if (memcmp(end - sizeof seven_nop, seven_nop, sizeof seven_nop) == 0) {
        return PADDING_SEVEN_NOP;
    }
    /* Eight of these may be an immediate, unless they follow a return. */
    ptrdiff_t count = 0;
    while (count <= 8 && end[-1 - count] == OPCODE_BREAKPOINT) {
        count++;
    }
    bool unused = count > 8 || (count >= JUMP_SIZE && end[-1 - count] == OPCODE_RETURN);
    return unused ? PADDING_BREAKPOINTS : PADDING_NONE;
}

static void patch_through_island(uintptr_t site, uintptr_t end, enum padding padding) {
    uintptr_t island = end - JUMP_SIZE;
    uintptr_t low = smaller(site, end - 8);
    uintptr_t high = site + SYSCALL_SIZE > end ? site + SYSCALL_SIZE : end;
    uintptr_t trampoline = make_trampoline(site, NULL);
    if (!trampoline || !set_writable(low, high, true)) {
        return;
    }
    uint8_t bytes[2 + JUMP_SIZE] = {OPCODE_SHORT_JUMP, JUMP_SIZE};
    encode_jump(bytes + 2, island, trampoline);
    size_t skipped = padding == PADDING_SEVEN_NOP ? 0 : 2;
    store_at_once(island - 2 + skipped, bytes + skipped, sizeof bytes - skipped);
    uint8_t short_jump[] = {OPCODE_SHORT_JUMP, (uint8_t)(island - (site + SYSCALL_SIZE))};
    store_at_once(site, short_jump, sizeof short_jump);
    set_writable(low, high, false);
}

/* Looks after the site first, where its own function's padding is. */
static void patch_syscall(uintptr_t site, const struct region *region) {
    for (intptr_t step = 1; step >= -1 && fits_one_line(site, SYSCALL_SIZE); step -= 2) {
        for (intptr_t distance = 0; distance * step <= SHORT_REACH; distance += step) {
            uintptr_t end = site + (uintptr_t)distance;
            bool inside = end >= region->start + 16 && end <= region->end;
            enum padding padding = inside ? padding_before((const uint8_t *)end) : PADDING_NONE;
            if (padding != PADDING_NONE) {
                patch_through_island(site, end, padding);
                return;
            }
        }
    }
}

static void patch(uintptr_t site, uint32_t number) {
    const struct region *region = find_region(site);
    const uint8_t *code = (const uint8_t *)site;
    if (!region || site < region->start + 8 || code[0] != 0x0f || code[1] != 0x05) {
        return;
    }
    if (starts_with_load(code, number)) {
        patch_load(site);
    } else {
        patch_syscall(site, region);
    }
}

void patcher_note_trap(uintptr_t site, uint32_t number) {
    struct counter *counter = &counters[(site ^ site >> 8) % COUNTER_COUNT];
    if (counter->site != site) {
        /* Two busy sites that share a counter must not keep resetting each other. */
        *counter =
            (struct counter){site, counter->traps < TRAPS_BEFORE_PATCHING ? counter->traps : 0};
    }
    /* Unwinders recognise a signal frame by the bytes of the call that returns from it. */
    if (++counter->traps == TRAPS_BEFORE_PATCHING && number != SYS_rt_sigreturn &&
        shared->boot.patching) {
        lock_acquire(&memory_lock);
        patch(site, number);
        lock_release(&memory_lock);
    }
}
