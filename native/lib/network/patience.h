/* How long outside peers are waited for, by net, the carrier and the host engine's broker alike.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * For a published port that has clients and has never had a listener. `*ends` starts as 0. Returns
 * the milliseconds that the clients are still to wait, or reports the port and returns 0.
 */
int start_up_grace_left(int64_t *ends, uint32_t port_index);

enum {
    /*
     * Linux calls a socket writable only once a third of its buffer is free, which can take a slow
     * peer minutes. A drain therefore tries every socket this often, whatever epoll says.
     */
    DRAIN_RETRY_MILLIS = 100
};

/*
 * After the workload has ended, what it wrote is delivered for as long as peers keep taking it.
 * `unfinished` counts the connections that still have bytes, and `progress` is any number that
 * changes when a peer takes some. Returns false when the caller is to exit, which resets those.
 */
bool drain_goes_on(uint32_t unfinished, uint64_t progress);

/* Whether DRAIN_RETRY_MILLIS have passed since it last returned true. */
bool drain_retry_is_due(void);
