/*
 * The racing mode, in which a second thread rewrites shared memory during the service's turn. It
 * finds a double fetch: a service that checks a value, and then reads it again to use it.
 *
 * A thread that merely ran beside the service would seldom strike between two such reads. So the
 * compiler reports each load of the product's, and racing_copies.c each read by the C library.
 * Directly after a read of watched memory the service may stop and hand over to the second thread,
 * which rewrites the bytes that were read. Whoever reads them next, even the kernel, gets others.
 *
 * A hash of the step decides after which reads that happens, and what is written. The same input
 * therefore runs the same race, and a change to a step runs another. The hash also covers the
 * input's first step, whose second byte says how many places in the code are picked. What the
 * service has left alone is put back after its turn, so that the steps that follow stay meaningful.
 *
 * A target races if its program's name ends with "_racing". Otherwise these functions do nothing.
 */
#pragma once

#include "harness.h"

/*
 * For set-up, before the service is forked: memory that a hostile process can write. There can be
 * two such regions. Returns whether this target races.
 */
bool racing_watch(void *start, size_t size);

/* These three are for the process that plays the guest, which also gets the second thread. */
void racing_begin_input(struct input first_step);
void racing_begin_turn(struct input step);
bool racing_end_turn(void); /* whether anything was rewritten */

/* For a thread of the harness that reads watched memory during a turn. */
void racing_ignore_thread(void);

enum read_kind {
    READ_NUMBER,
    READ_BYTES,
    READ_TEXT,
};

/* For racing_copies.c, around a read. `code` is the address of the place that has asked for it. */
void racing_before_read(void);
void racing_after_read(const void *bytes, size_t size, enum read_kind kind, const void *code);
