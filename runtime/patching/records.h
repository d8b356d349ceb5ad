/* What the sandbox's processes share about call sites. See survey.h. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    MAX_SURVEYS = 128,
    MAX_SURVEYED_PAGES = 32,
    MAX_SURVEYED_SITES = 96,
};

/* Entries are filled in order, each with one store, and 0 stands for a free one. */
struct code_survey {
    _Atomic uint32_t mappings;
    _Atomic uint64_t pages[MAX_SURVEYED_PAGES]; /* one more than the page's index */
    _Atomic uint32_t traps[MAX_SURVEYED_PAGES];
    _Atomic uint64_t sites[MAX_SURVEYED_SITES]; /* the offset, above the call's 32-bit number */
};

struct surveys {
    _Atomic uint64_t keys[MAX_SURVEYS];
    struct code_survey of_code[MAX_SURVEYS];
};
