/*
 * Interval timers, POSIX timers and timer descriptors. The housekeeper makes them expire, so they
 * cost no host call of their own. All but the last three functions need the tables' lock.
 */
#pragma once

#include "tables.h"

#include <signal.h>
#include <time.h>

struct timer_setting {
    int64_t after; /* nanoseconds; 0 is off */
    int64_t interval;
};

/* A timer of the current process, or of an endpoint, that is off. Returns NULL if there is none. */
struct timer *timer_allocate(struct timer prototype);
void timer_free(struct timer *timer);

/* The current process's timer with this ID, or NULL. */
struct timer *timer_find(enum timer_kind kind, int id);

struct timer_setting timer_read(struct timer *timer);
void timer_set(struct timer *timer, struct timer_setting setting, bool absolute);

/* Counts what has expired since it was last asked, and moves the deadline on. */
uint64_t timer_advance(struct timer *timer);

/* Exec keeps the interval timers. */
void timers_free_process(uint32_t slot, bool keeps_interval_timers);

/* For the housekeeper. Returns the monotonic time at which to call it again. */
int64_t timers_expire(void);

/* Tells a POSIX timer that its signal has been taken, and puts the overrun in. Safe in a handler.
 */
void timer_signal_taken(siginfo_t *info);

/* Finds the clock that the housekeeper can read in place of the program's. */
long timer_clock(clockid_t clock, clockid_t *readable);

/* The current process's CPU clock, by its ID: 0 counts user and system time, 1 user time alone. */
clockid_t process_clock(int kind);
