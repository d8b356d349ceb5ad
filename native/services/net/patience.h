/* How long outside clients are waited for, by net and by the host engine's monitor alike. */
#pragma once

#include <stdint.h>

/*
 * For a published port that has clients and has never had a listener. `*ends` starts as 0. Returns
 * the milliseconds that the clients are still to wait, or reports the port and returns 0.
 */
int start_up_grace_left(int64_t *ends, uint32_t port_index);

/* The delivery of what the workload wrote before it ended. It starts as zeros. */
struct drain {
    uint64_t bytes_sent;
    int64_t ends;
};

/* Returns the milliseconds until clients that take nothing are given up, or 0 if that is now. */
int drain_patience_left(struct drain *drain, uint64_t bytes_sent);
