/*
 * A patch always replaces one whole instruction with a jump of the same length, in a single store.
 * So no thread can be half-way through it, and any jump into the code still finds an instruction.
 *
 *   mov $number, %eax   becomes   jmp trampoline
 *   syscall                       syscall          (which stays, for code that jumps to it)
 *
 * Where no such `mov` comes first, the `syscall` itself becomes a two-byte jump to an island: a
 * full jump hidden in alignment padding nearby. The padding stays harmless to code that runs
 * through it. A site that fits neither form keeps trapping, which is only slower.
 *
 * kvm/uprobes.c knows which instructions become jumps, to restore one that a uprobe has covered.
 */
#include "patching/rewriting.h"

#include "text.h"
#include "thread.h"

#include <sys/mman.h>

enum {
    MAX_TRAMPOLINE_PAGES = 64,
    TRAMPOLINE_SIZE = 32,
    CACHE_LINE = 64,
    JUMP_SIZE = 5,
    SHORT_REACH = 120,
    OPCODE_MOV_EAX = 0xb8,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    OPCODE_RETURN = 0xc3,
    OPCODE_BREAKPOINT = 0xcc,
};

_Static_assert(MAX_SITES_AT_ONCE <= PAGE_BYTES / TRAMPOLINE_SIZE, "they share a page");

static const intptr_t jump_reach = 0x7ff00000;

extern const char syscall_entry[];

static struct trampoline_page {
    uintptr_t address;
    size_t used;
} pages[MAX_TRAMPOLINE_PAGES] __attribute__((section(".bss.code_pages"))); /* Most stay unused. */
static size_t page_count;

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

/* One with room for `count` more trampolines, or NULL. */
static struct trampoline_page *find_page_near(uintptr_t site, size_t count) {
    for (struct trampoline_page *page = pages; page < pages + page_count; page++) {
        if (page->used + count * TRAMPOLINE_SIZE <= PAGE_BYTES && is_near(page->address, site)) {
            return page;
        }
    }
    uintptr_t address = page_count < MAX_TRAMPOLINE_PAGES ? map_page_near(site) : 0;
    if (!address) {
        return NULL;
    }
    pages[page_count] = (struct trampoline_page){.address = address};
    return &pages[page_count++];
}

static bool set_writable(struct code_range range, bool writable) {
    uintptr_t start = page_floor(range.start);
    return host(SYS_mprotect, start, page_ceiling(range.end) - start,
                PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0), PROTECTING_FOR_PATCHER) == 0;
}

/* `load` is the replaced `mov`, or NULL. */
static uintptr_t add_trampoline(struct trampoline_page *page, uintptr_t site, const uint8_t *load) {
    uintptr_t address = page->address + page->used;
    page->used += TRAMPOLINE_SIZE;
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

static void patch_load(struct trampoline_page *page, uintptr_t site) {
    uintptr_t load = site - JUMP_SIZE;
    uint8_t jump[JUMP_SIZE];
    encode_jump(jump, load, add_trampoline(page, site, (const uint8_t *)load));
    store_at_once(load, jump, sizeof jump);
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

static void patch_through_island(struct trampoline_page *page, uintptr_t site, uintptr_t end,
                                 enum padding padding) {
    uintptr_t island = end - JUMP_SIZE;
    uint8_t bytes[2 + JUMP_SIZE] = {OPCODE_SHORT_JUMP, JUMP_SIZE};
    encode_jump(bytes + 2, island, add_trampoline(page, site, NULL));
    size_t skipped = padding == PADDING_SEVEN_NOP ? 0 : 2;
    store_at_once(island - 2 + skipped, bytes + skipped, sizeof bytes - skipped);
    uint8_t short_jump[] = {OPCODE_SHORT_JUMP, (uint8_t)(island - (site + SYSCALL_SIZE))};
    store_at_once(site, short_jump, sizeof short_jump);
}

/* Looks after the site first, where its own function's padding is. */
static void patch_syscall(struct trampoline_page *page, uintptr_t site, struct code_range code) {
    for (intptr_t step = 1; step >= -1 && fits_one_line(site, SYSCALL_SIZE); step -= 2) {
        for (intptr_t distance = 0; distance * step <= SHORT_REACH; distance += step) {
            uintptr_t end = site + (uintptr_t)distance;
            bool inside = end >= code.start + 16 && end <= code.end;
            enum padding padding = inside ? padding_before((const uint8_t *)end) : PADDING_NONE;
            if (padding != PADDING_NONE) {
                patch_through_island(page, site, end, padding);
                return;
            }
        }
    }
}

static void patch(struct trampoline_page *page, struct site site, struct code_range code) {
    const uint8_t *bytes = (const uint8_t *)site.address;
    if (site.address < code.start + 8 || site.address + SYSCALL_SIZE > code.end ||
        !is_near(page->address, site.address) || bytes[0] != 0x0f || bytes[1] != 0x05) {
        return;
    }
    if (starts_with_load(bytes, site.number)) {
        patch_load(page, site.address);
    } else {
        patch_syscall(page, site.address, code);
    }
}

void rewrite_sites(struct code_range code, const struct site *sites, size_t count) {
    struct trampoline_page *page = count ? find_page_near(sites[0].address, count) : NULL;
    if (!page) {
        return;
    }
    struct code_range trampolines = {page->address, page->address + PAGE_BYTES};
    if (set_writable(trampolines, true) && set_writable(code, true)) {
        for (size_t i = 0; i < count; i++) {
            patch(page, sites[i], code);
        }
        set_writable(code, false);
    }
    set_writable(trampolines, false);
}
