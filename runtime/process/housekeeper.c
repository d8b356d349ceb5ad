/*
 * The housekeeper: a guest process that runs no program. It closes what killed processes leave open
 * and sends the timers' signals and SIGIO, and starts a manager's commands. Those jobs need someone
 * who is awake when every program sleeps, and they walk tables that the guest controls, so they are
 * kept out of the trusted services.
 */
#include "process/slots.h"

#include "clock.h"
#include "commands/commands.h"
#include "files/asynchronous.h"
#include "files/late_close.h"
#include "files/stream_copies.h"
#include "net/sockets.h"
#include "process/timers.h"
#include "signals/descriptor.h"
#include "wait.h"

#include <linux/futex.h>

enum {
    FIRST_REMINDER_NANOS = 100 * 1000,
    LAST_REMINDER_NANOS = 2 * NANOS_PER_SECOND,
};

/*
 * A parent gets SIGCHLD only once its child has really stopped or continued, and nobody sees that
 * happen. So for a while after such a signal, descriptors are raised again. Returns when next.
 */
static int64_t raise_signal_descriptors(void) {
    static uint32_t job_signals_seen;
    static int64_t first_reminder;
    if (!atomic_load(&shared->has_signal_descriptors)) {
        return NO_DEADLINE;
    }
    /* A pidfd fires just before SIGCHLD is sent, under a kernel lock that this call waits for. */
    host(SYS_kill, 0, 0);
    signal_descriptors_raise();
    int64_t now = clock_now(CLOCK_MONOTONIC);
    if (job_signals_seen != tables()->job_signals) {
        job_signals_seen = tables()->job_signals;
        first_reminder = now;
    }
    int64_t waited = now - first_reminder;
    return waited < LAST_REMINDER_NANOS ? now + waited + FIRST_REMINDER_NANOS : NO_DEADLINE;
}

void housekeeper_run(void) {
    stream_copies_start();
    for (;;) {
        struct wait wait = wait_begin();
        processes_reap();
        stream_copies_settle_if_owed(current_thread());
        tables_lock();
        packets_deliver();
        int64_t deadline = timers_expire();
        asynchronous_send_signals();
        tables_unlock();
        deadline = (int64_t)smaller((size_t)deadline, (size_t)raise_signal_descriptors());
        deadline = (int64_t)smaller((size_t)deadline, (size_t)late_close_keep_up());
        deadline = (int64_t)smaller((size_t)deadline, (size_t)commands_serve());
        wait_sleep(wait, deadline);
    }
}
