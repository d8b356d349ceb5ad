/*
 * Some host descriptors last through fork and exec: those of kept files, and that of the queue of
 * events. A shell never opens the programs that it runs, so each of its children would ask fs for
 * them again. A child that has to ask therefore tells its parent, which fetches the descriptor
 * before its next fork, and tells its own parent in turn.
 */
#pragma once

#include <stdint.h>

enum {
    PREFETCH_EVENT_QUEUE = 0 /* Any other item is the slot of a kept file. */
};

void prefetch_ask_parent(uint32_t item);

/* Makes requests, so no lock may be held. */
void prefetch_for_children(void);
