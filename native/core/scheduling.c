/*
 * Priorities, policies, CPUs and CPU time of guest threads. Core has the guest's user and no
 * capability, so the kernel grants it what it would grant the thread itself.
 */
#include "core/guests.h"
#include "handlers.h"
#include "ipc/cpu_clocks.h"
#include "ipc/scheduling_attributes.h"
#include "ipc/shared.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Returns nanoseconds. The guest's filter lets a process read only its own clocks. */
long handle_core_read_cpu_clock(struct call *call, struct core_read_cpu_clock_arguments guest) {
    (void)call;
    struct timespec time;
    if (guest.kind < 0 || guest.kind > SCHEDULER_CLOCK || !is_guest(guest.process) ||
        syscall(SYS_clock_gettime, cpu_clock_of((int)guest.process, (int)guest.kind), &time) < 0) {
        return -EINVAL;
    }
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

long handle_core_set_scheduling(struct call *call, struct core_set_scheduling_arguments guest) {
    if (!is_guest(guest.thread)) {
        return -ESRCH;
    }
    struct scheduling_attributes wanted;
    memcpy(&wanted, call->guest_buffer, sizeof wanted);
    wanted.size = sizeof wanted;
    return syscall(SYS_sched_setattr, guest.thread, &wanted, 0) < 0 ? -errno : 0;
}

long handle_core_set_affinity(struct call *call, struct core_set_affinity_arguments guest) {
    if (!is_guest(guest.thread)) {
        return -ESRCH;
    }
    uint8_t mask[AFFINITY_BYTES];
    memcpy(mask, call->guest_buffer, sizeof mask);
    return syscall(SYS_sched_setaffinity, guest.thread, sizeof mask, mask) < 0 ? -errno : 0;
}
