/*
 * Lets each input start from the same state without a new process, which would take a hundred times
 * as long. The state is every static variable of the product, the harness and the target. The heap,
 * other mappings and descriptors are no part of it. A target that uses this links with rewind.ld.
 */
#pragma once

/* Once, when the set-up is complete. */
void rewind_mark(void);

/* Gives the variables the values that they had then. */
void rewind_to_mark(void);
