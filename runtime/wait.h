/*
 * Sleeping until an endpoint is raised. The order matters: begin, name the endpoints, check the
 * condition, sleep. A raise at any point after the naming ends the sleep.
 */
#pragma once

#include "clock.h"

#include <stdbool.h>

struct wait {
    uint32_t count;
};

uint32_t wait_bucket_of(uint32_t slot);

struct wait wait_begin(void);
void wait_on(uint32_t endpoint);

/* Returns 0 if the condition may have changed, -ETIMEDOUT, or -EINTR if a signal waits. */
long wait_sleep(struct wait wait, int64_t deadline);

/* Returns -ETIMEDOUT or -EINTR. The clock is CLOCK_MONOTONIC or CLOCK_REALTIME. */
long sleep_until(clockid_t clock, int64_t deadline);

/*
 * Repeats an attempt that gives -EAGAIN each time the endpoint is raised. A signal ends it with
 * -ERESTARTSYS, or as on a Linux socket with -EINTR if it has a timeout, which ends it with
 * -EAGAIN.
 */
long retry_when_raised(uint32_t endpoint, int64_t timeout, long (*attempt)(void *), void *context);

/* A short sleep that is no point of interruption. */
void nap(long nanos);

/* Makes up for wake-ups that a killed process owed. */
void wake_everyone(void);
