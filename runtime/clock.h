/* Time as nanoseconds. Deadlines are on the monotonic clock unless a function says otherwise. */
#pragma once

#include "guest_memory.h"

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NANOS_PER_SECOND 1000000000L
#define NO_DEADLINE INT64_MAX

void clock_use_vdso(uintptr_t image);
int64_t clock_now(clockid_t clock);

/* As clock_gettime, without the vDSO. Core reads the CPU clocks of other processes. */
long clock_read(clockid_t clock, struct timespec *time);

/* These saturate at NO_DEADLINE. */
int64_t nanos_from(int64_t seconds, int64_t nanos);
int64_t deadline_after(int64_t nanos);

int64_t time_until(int64_t deadline); /* never negative */
struct timespec timespec_from(int64_t nanos);
struct timeval timeval_from(int64_t nanos);

/* Returns the nanoseconds, or -EFAULT or -EINVAL. */
int64_t read_timespec(guest_ptr address);
