/*
 * The keeper: a guest process that runs no program. It closes what killed processes leave open and
 * sends the timers' signals. Those jobs need someone who is awake when every program sleeps, and
 * they walk tables that the guest controls, so they are kept out of the trusted services.
 */
#include "process/slots.h"

#include "clock.h"

#include <linux/futex.h>

/* Returns the earliest deadline that is left. */
static int64_t ring_alarms(void) {
    int64_t earliest = NO_DEADLINE;
    tables_lock();
    for (uint32_t slot = 1; slot < tables()->process_pool.extent; slot++) {
        struct process_record *record = &tables()->processes[slot];
        union process_status status = process_status(slot);
        if (status.state != PROCESS_ALIVE || record->alarm_deadline == 0) {
            continue;
        }
        int64_t late = clock_now(CLOCK_MONOTONIC) - record->alarm_deadline;
        if (late >= 0) {
            int64_t interval = record->alarm_interval;
            record->alarm_deadline = interval ? deadline_after(interval - late % interval) : 0;
            host(SYS_kill, status.pid, SIGALRM);
        }
        if (record->alarm_deadline && record->alarm_deadline < earliest) {
            earliest = record->alarm_deadline;
        }
    }
    tables_unlock();
    return earliest;
}

void keeper_run(void) {
    for (;;) {
        uint32_t word = atomic_load(&shared->keeper_word);
        processes_reap();
        int64_t deadline = ring_alarms();
        struct timespec time = timespec_from(deadline);
        host(SYS_futex, &shared->keeper_word, FUTEX_WAIT_BITSET, word,
             deadline == NO_DEADLINE ? NULL : &time, 0, FUTEX_BITSET_MATCH_ANY);
    }
}
