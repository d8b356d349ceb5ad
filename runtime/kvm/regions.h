/* What the guest has mapped: sorted ranges that do not overlap. All of it needs the memory lock. */
#pragma once

#include "kvm/guest.h"

/* A private mapping of a file is a copy, in which Linux writes its uprobes. */
enum contents {
    NO_COPY_OF_FILE,
    UNWRITTEN_COPY_OF_FILE, /* The program has never had the right to write to it. */
    WRITTEN_COPY_OF_FILE,
};

struct region {
    guest_ptr start;
    guest_ptr end;
    int protection;
    bool may_be_absent; /* the host can lack its pages: past a file's end, or left out of a fork */
    uint8_t contents;   /* enum contents */
};

/* Whether any one call's changes will fit. */
bool regions_have_room(void);

/* The first region that ends after the address, or NULL. A change makes the pointer stale. */
const struct region *regions_from(guest_ptr address);
const struct region *regions_find(guest_ptr address);

bool regions_cover(guest_ptr start, guest_ptr end);
bool regions_overlap(guest_ptr start, guest_ptr end);

/* The highest free place that ends by `ceiling`, or 0. */
guest_ptr regions_find_gap(uint64_t size, uint64_t alignment, guest_ptr ceiling);

/* Replaces whatever was there. */
void regions_add(struct region added);
void regions_remove(guest_ptr start, guest_ptr end);
