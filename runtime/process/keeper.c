/*
 * The keeper: a guest process that runs no program. It closes what killed processes leave open and
 * sends the timers' signals. Those jobs need someone who is awake when every program sleeps, and
 * they walk tables that the guest controls, so they are kept out of the trusted services.
 */
#include "process/slots.h"

#include "clock.h"
#include "process/timers.h"

#include <linux/futex.h>

void keeper_run(void) {
    for (;;) {
        uint32_t word = atomic_load(&shared->keeper_word);
        processes_reap();
        tables_lock();
        int64_t deadline = timers_expire();
        tables_unlock();
        struct timespec time = timespec_from(deadline);
        host(SYS_futex, &shared->keeper_word, FUTEX_WAIT_BITSET, word,
             deadline == NO_DEADLINE ? NULL : &time, 0, FUTEX_BITSET_MATCH_ANY);
    }
}
