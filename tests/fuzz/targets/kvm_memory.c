/*
 * The kvm monitor's memory calls, which also place what its loader maps. Each step is a call of the
 * guest's or a fault. After each, the monitor's regions and page tables must agree with the kernel.
 */
#include "../harness/isolation.h"
#include "../harness/monitor.h"
#include "../harness/steps.h"

#include "kvm/machine.h"
#include "kvm/memory.h"
#include "kvm/regions.h"

#include <sys/mman.h>
#include <unistd.h>

enum step_kind {
    STEP_MAP,
    STEP_UNMAP,
    STEP_PROTECT,
    STEP_REMAP,
    STEP_ADVISE,
    STEP_FAULT,
    STEP_MISS_PAGE,
    STEP_KINDS,
};

enum {
    ENTRY_PRESENT = 1,
    ENTRY_WRITABLE = 2,
    SMALL = 16,
};

/* A small number counts pages, from near the middle of the window or from the guest's end. */
static guest_ptr take_address(struct input *step) {
    int64_t number = step_number(step);
    if (number >= -SMALL && number < 0) {
        return GUEST_END + (number + 2) * PAGE_BYTES;
    }
    return (uint64_t)number < SMALL ? WINDOW_START + (SMALL / 2 + number) * PAGE_BYTES
                                    : (uint64_t)number;
}

static uint64_t take_size(struct input *step) {
    uint64_t number = (uint64_t)step_number(step);
    return number < SMALL ? number * PAGE_BYTES : number;
}

/* The guest's filter refuses all other advice. */
static uint64_t take_advice(struct input *step) {
    static const uint8_t allowed[] = {0, 1, 2, 3, 4, 8, 10, 11, 14, 15, 16, 17, 18, 19};
    return allowed[(uint64_t)step_number(step) % sizeof allowed];
}

static void take_step(struct input *step) {
    enum step_kind kind = input_number(step, 1) % STEP_KINDS;
    struct guest_call call = {0};
    uint64_t *argument = call.arguments;
    argument[0] = take_address(step);
    argument[1] = take_size(step);
    argument[2] = kind == STEP_REMAP    ? take_size(step)
                  : kind == STEP_ADVISE ? take_advice(step)
                                        : (uint64_t)step_number(step);
    argument[3] = (uint64_t)step_number(step);
    argument[4] =
        kind == STEP_REMAP ? take_address(step) : MAPPED_FILE_FD + (uint64_t)step_number(step);
    argument[5] = take_size(step);
    static long (*const calls[])(const struct guest_call *) = {
        memory_map, memory_unmap, memory_protect, memory_remap, memory_advise};
    if (kind == STEP_FAULT) {
        memory_fault(argument[0], 1 << argument[2] % 3);
    } else if (kind == STEP_MISS_PAGE) {
        memory_find_absent_page();
    } else {
        calls[kind](&call);
    }
}

/* As the processor walks them. */
static uint64_t table_entry(guest_ptr page) {
    uint64_t entry = offsetof(struct system_area, tables) | ENTRY_PRESENT;
    for (int shift = 39; shift >= 12 && entry & ENTRY_PRESENT; shift -= 9) {
        const uint64_t *table =
            (const uint64_t *)((char *)system_area + round_down(entry, PAGE_BYTES));
        entry = table[(page >> shift) % ENTRIES_PER_TABLE];
    }
    return entry;
}

static void check_page(guest_ptr page) {
    const struct region *region = regions_find(page);
    uint64_t entry = table_entry(page);
    bool is_mapped = syscall(SYS_msync, page, PAGE_BYTES, MS_ASYNC) == 0;
    expect(region || !is_mapped, "the regions hold all that the kernel has mapped");
    expect(!region || is_mapped, "the kernel has mapped all that the regions hold");
    expect(!(entry & ENTRY_PRESENT) || (region && region->protection),
           "no page table leads outside the regions");
    expect(!(entry & ENTRY_WRITABLE) || (region && region->protection & PROT_WRITE),
           "no page table grants more than its region");
}

static void check_regions(void) {
    guest_ptr end = GUEST_START;
    for (const struct region *region; (region = regions_from(end)); end = region->end) {
        expect(region->start >= end && region->start < region->end && region->end <= GUEST_END,
               "regions are sorted, apart and the guest's");
    }
    for (guest_ptr page = WINDOW_START; page < WINDOW_START + WINDOW_SIZE; page += PAGE_BYTES) {
        check_page(page);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    monitor_prepare();
    return 0;
}

/* The monitor never frees a page table or trusts them again, so each input has a process. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pid_t child = child_start(0);
    if (child == 0) {
        struct steps steps = {.rest = {data, size}};
        for (struct input step; steps_next(&steps, &step);) {
            take_step(&step);
            check_regions();
        }
        _exit(0);
    }
    return child_wait(child);
}
