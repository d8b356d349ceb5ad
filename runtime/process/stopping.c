#include "process/stopping.h"

#include "process/slots.h"
#include "ptrace/links.h"
#include "signals/descriptor.h"
#include "signals/signals.h"
#include "tables.h"
#include "wait.h"

#include <linux/futex.h>
#include <time.h>

enum {
    /* Each side waits a second at most, in case the other has been killed. */
    NAP_NANOS = 100 * 1000,
    MAX_NAPS = 10000,
};

/* A process may be changing its group, so a group's signal counts for everyone. */
static bool is_target(uint32_t slot, int pid) {
    union process_status status = process_status(slot);
    return status.state == PROCESS_ALIVE && (pid <= 0 || status.pid == (uint32_t)pid);
}

static void announce(int pid, bool begins) {
    for (uint32_t slot = 1; slot < atomic_load(&shared->process_extent); slot++) {
        if (is_target(slot, pid)) {
            /* A thread takes its lock and then reads this; below, we do the same in reverse. */
            _Atomic uint32_t *stops = &process_record_at(slot)->stops;
            atomic_store(stops, begins ? (*stops + 2) | 1 : (*stops + 2) & ~1U);
        }
    }
}

static void wait_for_locks(int pid) {
    int naps = 0;
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        const struct thread_record *thread = thread_record_at(slot);
        while (atomic_load(&thread->ticket) && is_target(thread->process, pid) &&
               atomic_load(&thread->shared_locks) > 0 && naps++ < MAX_NAPS) {
            nap(NAP_NANOS);
        }
    }
}

long send_signal(int pid, int tid, int number) {
    if (number == SIGSTOP && tracee_takes_sigstop(pid, tid)) {
        return 0;
    }
    bool stops = number >= 1 && number <= SIGNAL_COUNT && STOP_SIGNALS & SIGNAL_BIT(number);
    if (stops) {
        announce(pid, true);
        wait_for_locks(pid);
    }
    /* A sender that stops along with its targets can only say that it is done beforehand. */
    bool stops_too =
        pid == 0 || pid == current_process()->pid || -pid == current_process()->record->group;
    if (stops && stops_too) {
        announce(pid, false);
    }
    if (stops || number == SIGCONT) {
        tables()->job_signals++;
        ipc_announce_signal();
    }
    long result = tid ? signal_send_to_thread(pid, tid, number) : process_signal(pid, number);
    if (stops && !stops_too) {
        announce(pid, false);
    }
    processes_expect_death();
    signal_descriptors_raise();
    return result;
}

bool stop_may_be_coming(void) {
    const struct thread *thread = current_thread();
    return atomic_load(&thread->process->record->stops) != thread->stops_seen;
}

void stop_wait_until_over(void) {
    struct thread *thread = current_thread();
    _Atomic uint32_t *stops = &thread->process->record->stops;
    for (int naps = 0; (thread->stops_seen = atomic_load(stops)) % 2 && naps < MAX_NAPS; naps++) {
        nap(NAP_NANOS);
    }
    /* A change of mask makes this thread take the signal, if the kernel chose another that has yet
     * to run. */
    uint64_t harmless = SIGNAL_BIT(SIGBUS);
    host(SYS_rt_sigprocmask, SIG_BLOCK, &harmless, NULL, sizeof harmless);
    host(SYS_rt_sigprocmask, SIG_UNBLOCK, &harmless, NULL, sizeof harmless);
}
