/*
 * The guest's page tables. They are a cache of the regions, filled 2 MiB at a time when the guest
 * faults. They turn a forbidden access into an exception with an address; what stops it is the
 * host's mapping, whose every change also makes KVM flush what the processors remember.
 *
 * All of it needs the memory lock.
 */
#pragma once

#include "kvm/guest.h"

enum {
    TABLE_SPAN = 2 << 20,
    ONLY_RING_0 = 0x100, /* beside the PROT_ flags */
};

/* Maps one page, which need not be one of the regions'. */
void page_tables_set(uint64_t address, uint64_t physical, int protection);

/* Empties the range. */
void page_tables_forget(guest_ptr start, guest_ptr end);

/* Enters the regions of the range, in the tables that exist. */
void page_tables_refresh(guest_ptr start, guest_ptr end);

/* The same for the table around the address, which it creates. */
void page_tables_fill(guest_ptr address);

/* From now on the pages that the host may lack are left to page_tables_set. */
void page_tables_distrust(void);
bool page_tables_are_distrustful(void);
