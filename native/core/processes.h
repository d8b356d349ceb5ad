/*
 * Notices when a guest process dies without tidying up. Core only marks its slot and wakes the
 * housekeeper, an untrusted process that closes its descriptors, so no trusted code walks those
 * tables.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Starts watching the processes that the guest has announced, if it `has_waited` or they are
 * urgent. Returns the milliseconds until it must run again, or -1.
 */
int processes_watch_new(bool has_waited);
void processes_handle_end(uint32_t index);

/* Collects the workload and orphans. */
void processes_collect(void);

/* Exits with the workload's status if it has ended, and what it has left has had its moment. */
void processes_end_if_due(void);
