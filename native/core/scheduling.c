/*
 * Priorities, policies and CPUs of guest threads. Core sees only the guest's PID namespace and has
 * no capability, so the kernel grants it what it would grant the thread itself.
 */
#include "handlers.h"
#include "ipc/scheduling_attributes.h"
#include "ipc/shared.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* To the kernel, 0 and INIT_PID would both be core. */
static bool may_be_guest_thread(int64_t guest_thread) {
    return guest_thread > INIT_PID && guest_thread <= INT_MAX;
}

long handle_core_set_scheduling(struct call *call, struct core_set_scheduling_arguments guest) {
    if (!may_be_guest_thread(guest.thread)) {
        return -EPERM;
    }
    struct scheduling_attributes wanted;
    memcpy(&wanted, call->guest_buffer, sizeof wanted);
    wanted.size = sizeof wanted;
    return syscall(SYS_sched_setattr, guest.thread, &wanted, 0) < 0 ? -errno : 0;
}

long handle_core_set_affinity(struct call *call, struct core_set_affinity_arguments guest) {
    if (!may_be_guest_thread(guest.thread)) {
        return -EPERM;
    }
    uint8_t mask[AFFINITY_BYTES];
    memcpy(mask, call->guest_buffer, sizeof mask);
    return syscall(SYS_sched_setaffinity, guest.thread, sizeof mask, mask) < 0 ? -errno : 0;
}
