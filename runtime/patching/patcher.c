#include "patching/patcher.h"

#include "patching/survey.h"
#include "thread.h"

enum {
    TRAPS_BEFORE_PATCHING = 24, /* A patch costs about as much as this many. */
    COUNTER_COUNT = 256,
    MAX_REGIONS = 256,
};

static struct region {
    struct code_range code;
    struct code_survey *survey; /* to which its traps are reported, or NULL */
    int surveyor;               /* Only the process that mapped it reports, and not its forks. */
} regions[MAX_REGIONS] __attribute__((section(".bss.code_regions"))); /* Most stay unused. */
static size_t region_count;
static bool any_is_surveyed;

/* Threads race on these, which at worst patches a little early or late. */
static struct counter {
    uint16_t tag; /* the low bits of the site's address */
    uint16_t traps;
} counters[COUNTER_COUNT];

static void patch_busy_sites(const struct code_survey *survey, struct code_range code) {
    struct site sites[MAX_SITES_AT_ONCE];
    rewrite_sites(code, sites, survey_list_busy_sites(survey, code.start, sites));
}

void patcher_add_code(uintptr_t start, size_t size, const struct file_status *file,
                      int64_t offset) {
    if (!shared->boot.patching) {
        return;
    }
    struct region region = {.code = {start, start + size}, .surveyor = current_process()->pid};
    struct code_survey *survey = file ? survey_find(file, offset) : NULL;
    lock_acquire(&memory_lock);
    if (survey && survey_wants_sample(survey)) {
        region.survey = survey;
        any_is_surveyed = true;
    } else if (survey) {
        patch_busy_sites(survey, region.code);
    }
    if (region_count < MAX_REGIONS) {
        regions[region_count++] = region;
    }
    lock_release(&memory_lock);
}

void patcher_forget_code(uintptr_t start, size_t size) {
    lock_acquire(&memory_lock);
    for (size_t i = 0; i < region_count;) {
        if (regions[i].code.start < start + size && start < regions[i].code.end) {
            regions[i] = regions[--region_count];
        } else {
            i++;
        }
    }
    lock_release(&memory_lock);
}

static const struct region *find_region(uintptr_t address) {
    for (size_t i = 0; i < region_count; i++) {
        if (regions[i].code.start <= address && address < regions[i].code.end) {
            return &regions[i];
        }
    }
    return NULL;
}

static void report_trap(struct site site) {
    lock_acquire(&memory_lock);
    const struct region *region = find_region(site.address);
    if (region && region->survey && region->surveyor == current_process()->pid) {
        survey_note_trap(region->survey, site.address - region->code.start, site.number);
    }
    lock_release(&memory_lock);
}

static void patch_one_site(struct site site) {
    lock_acquire(&memory_lock);
    const struct region *region = find_region(site.address);
    if (region) {
        struct code_range nearby = {
            .start = site.address - smaller(PATCH_REACH, site.address - region->code.start),
            .end = smaller(site.address + PATCH_REACH, region->code.end),
        };
        rewrite_sites(nearby, &site, 1);
    }
    lock_release(&memory_lock);
}

/* Returns how often the site has trapped. The count stops one beyond the threshold. */
static uint32_t count_trap(uintptr_t address) {
    struct counter *counter = &counters[(address ^ address >> 8) % COUNTER_COUNT];
    /* Two busy sites that share a counter must not keep resetting each other. */
    if (counter->tag != (uint16_t)address && counter->traps >= TRAPS_BEFORE_PATCHING) {
        counter->traps = 0;
    }
    counter->tag = (uint16_t)address;
    if (counter->traps <= TRAPS_BEFORE_PATCHING) {
        counter->traps++;
    }
    return counter->traps;
}

void patcher_note_trap(uintptr_t address, uint32_t number) {
    /* Unwinders recognise a signal frame by the bytes of the call that returns from it. */
    if (number == SYS_rt_sigreturn) {
        return;
    }
    uint32_t traps = count_trap(address);
    if (traps == TRAPS_BEFORE_PATCHING) {
        patch_one_site((struct site){address, number});
    } else if (traps < TRAPS_BEFORE_PATCHING && any_is_surveyed) {
        report_trap((struct site){address, number});
    }
}
