/* After the workload has ended, what it wrote is delivered for as long as peers keep taking it. */
#pragma once

#include <stdbool.h>

enum {
    /*
     * Linux calls a socket writable only once a third of its buffer is free, which can take a slow
     * peer minutes. A drain therefore tries every socket this often, whatever epoll says.
     */
    DRAIN_RETRY_MILLIS = 100
};

/* Whether DRAIN_RETRY_MILLIS have passed since it last returned true. */
bool drain_retry_is_due(void);

/*
 * One turn of the drain. In between, the caller handles events for up to DRAIN_RETRY_MILLIS.
 * Returns false when the caller is to exit, which resets the connections that are left.
 */
bool drain_goes_on(void);
