#include "patching/survey.h"

#include "host.h"
#include "tables.h"
#include "text.h"

enum {
    /* Each round starts afresh, because the sandbox may have moved on to other programs. */
    MAPPINGS_PER_ROUND = 256,
    SAMPLES_PER_ROUND = 8,
    TRAPS_WORTH_A_PAGE = 8, /* in one process */
    NOT_FOUND = -1,
};

/* The index of the entry that holds `value`, which is put in a free one if need be. */
static int find_or_add(_Atomic uint64_t *entries, int count, uint64_t value) {
    for (int i = 0; i < count; i++) {
        uint64_t seen = atomic_load(&entries[i]);
        if (!seen && atomic_compare_exchange_strong(&entries[i], &seen, value)) {
            return i;
        }
        if (seen == value) {
            return i;
        }
    }
    return NOT_FOUND;
}

/* Any write to a file moves its time of change, so other contents have another key. */
static uint64_t key_of(const struct file_status *file, int64_t offset) {
    struct {
        struct file_identity identity;
        struct file_time changed;
        struct file_time modified;
        uint64_t size;
        int64_t offset;
    } facts = {file_identity_of(file), file->changed, file->modified, file->size, offset};
    return hash_text(0, (const char *)&facts, sizeof facts) | 1;
}

struct code_survey *survey_find(const struct file_status *file, int64_t offset) {
    struct surveys *surveys = &tables()->surveys;
    int index = find_or_add(surveys->keys, MAX_SURVEYS, key_of(file, offset));
    return index == NOT_FOUND ? NULL : &surveys->of_code[index];
}

bool survey_wants_sample(struct code_survey *survey) {
    uint32_t turn = atomic_fetch_add(&survey->mappings, 1) % MAPPINGS_PER_ROUND;
    for (int page = 0; turn == 0 && page < MAX_SURVEYED_PAGES; page++) {
        atomic_store(&survey->traps[page], 0);
    }
    return turn < SAMPLES_PER_ROUND;
}

static uint64_t page_entry(uintptr_t offset) {
    return offset / PAGE_BYTES + 1;
}

void survey_note_trap(struct code_survey *survey, uintptr_t offset, uint32_t number) {
    if (offset > UINT32_MAX || number >= SYSCALL_LIMIT) {
        return;
    }
    int page = find_or_add(survey->pages, MAX_SURVEYED_PAGES, page_entry(offset));
    if (page != NOT_FOUND &&
        find_or_add(survey->sites, MAX_SURVEYED_SITES, offset << 32 | number) != NOT_FOUND) {
        atomic_fetch_add(&survey->traps[page], 1);
    }
}

static bool is_on_busy_page(const struct code_survey *survey, uintptr_t offset) {
    for (int page = 0; page < MAX_SURVEYED_PAGES; page++) {
        if (atomic_load(&survey->pages[page]) == page_entry(offset)) {
            return atomic_load(&survey->traps[page]) >= SAMPLES_PER_ROUND * TRAPS_WORTH_A_PAGE;
        }
    }
    return false;
}

size_t survey_list_busy_sites(const struct code_survey *survey, uintptr_t start,
                              struct site sites[MAX_SITES_AT_ONCE]) {
    size_t count = 0;
    for (int i = 0; i < MAX_SURVEYED_SITES && count < MAX_SITES_AT_ONCE; i++) {
        uint64_t site = atomic_load(&survey->sites[i]);
        if (!site) {
            break;
        }
        if (is_on_busy_page(survey, site >> 32)) {
            sites[count++] = (struct site){start + (site >> 32), (uint32_t)site};
        }
    }
    return count;
}
