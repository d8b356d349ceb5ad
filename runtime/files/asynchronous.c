#include "files/asynchronous.h"

#include "files/transfer.h"
#include "net/switched.h"
#include "process/slots.h"
#include "requests.h"
#include "signals/descriptor.h"
#include "signals/signals.h"
#include "terminals/terminals.h"
#include "wait.h"

#include <poll.h>

static struct file_slot *slot_of(const struct description *description) {
    return &tables()->files[index_of(description)];
}

static bool has_codes_of_its_own(int number) {
    return RUNTIME_SIGNALS & SIGNAL_BIT(number) || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP || number == SIGCHLD;
}

/* Only the kernel may send such codes, so each travels in si_errno: see signal_complete_info. */
static siginfo_t describe(int number, int fd, int reason) {
    static const long bands[] = {[POLL_IN] = POLLIN | POLLRDNORM,
                                 [POLL_OUT] = POLLOUT | POLLWRNORM | POLLWRBAND,
                                 [POLL_MSG] = POLLIN | POLLRDNORM | POLLMSG,
                                 [POLL_HUP] = POLLHUP | POLLERR};
    siginfo_t info = {.si_signo = SIGIO, .si_errno = SI_KERNEL, .si_code = SENT_AS_KERNEL};
    if (number) {
        info.si_signo = number;
        info.si_errno = has_codes_of_its_own(number) ? SI_SIGIO : reason;
        info.si_band = bands[reason];
        info.si_fd = fd;
    }
    return info;
}

/* As in Linux, a plain SIGIO stands in for a signal that cannot be queued. */
static void queue_for_process(int pid, const siginfo_t *info) {
    if (host(SYS_rt_sigqueueinfo, pid, info->si_signo, info) < 0) {
        host(SYS_kill, pid, SIGIO);
    }
}

static void queue_for_group(int group, const siginfo_t *info) {
    for (uint32_t slot = 1; slot < tables()->process_pool.extent; slot++) {
        union process_status status = process_status(slot);
        if (slot != HOUSEKEEPER_SLOT && status.state == PROCESS_ALIVE &&
            process_record_at(slot)->group == group) {
            queue_for_process((int)status.pid, info);
        }
    }
}

static void queue_for_thread(int tid, const siginfo_t *info) {
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        const struct thread_record *thread = thread_record_at(slot);
        if (thread->ticket && thread->tid == tid) {
            host(SYS_rt_tgsigqueueinfo, process_status(thread->process).pid, tid, info->si_signo,
                 info);
        }
    }
}

void asynchronous_tell_owner(const struct description *description, int fd, int reason) {
    int owner = description->owner;
    siginfo_t info = describe(description->owner_signal, fd, reason);
    if (!owner) {
        return;
    }
    if (slot_of(description)->owner_is_thread) {
        queue_for_thread(owner, &info);
    } else if (!description->owner_signal || shared->boot.verdicts[SYS_rt_sigqueueinfo]) {
        host(SYS_kill, owner, SIGIO);
    } else if (owner < 0) {
        queue_for_group(-owner, &info);
    } else {
        queue_for_process(owner, &info);
    }
    signal_descriptors_raise();
}

void asynchronous_own_by_default(struct description *description) {
    if (!description->owner) {
        slot_of(description)->owner_is_thread = false;
        description->owner = current_process()->pid;
    }
}

static int reason_for(uint32_t events) {
    if (events & POLLIN) {
        return POLL_IN;
    }
    return events & POLLOUT ? POLL_OUT : POLL_HUP;
}

/* Returns whether anything has arrived, or become ready, since the last look. */
static bool look(struct description *description) {
    struct end *end = end_at(description->endpoint);
    uint32_t count = is_switched(description)
                         ? switched_arrivals(description)
                         : atomic_load(&endpoint_at(description->endpoint)->written);
    uint32_t events = file_poll(description, POLLIN | POLLOUT);
    bool is_new =
        (count != end->signalled_count && events & POLLIN) || events & ~end->signalled_events;
    if (description->kind == KIND_TERMINAL && !is_master(description)) {
        count = terminal_of(description)->input.line_start;
        is_new = count != end->signalled_count;
    }
    end->signalled_count = count;
    end->signalled_events = events;
    return is_new;
}

void asynchronous_switch(struct description *description, int fd) {
    tables_lock();
    if (!(atomic_fetch_xor(&description->flags, O_ASYNC) & O_ASYNC)) {
        slot_of(description)->asynchronous_fd = fd;
        switched_ask_for_edges(description);
        look(description);
        bitset_add(&tables()->asynchronous, index_of(description));
        ipc_wake_housekeeper();
    }
    tables_unlock();
}

void asynchronous_send_signals(void) {
    struct bitset *all = &tables()->asynchronous;
    for (int index = bitset_next(all, 0); index >= 0;
         index = bitset_next(all, (uint32_t)index + 1)) {
        struct description *description = description_at((uint32_t)index);
        if (description->kind == KIND_NONE || !(description->flags & O_ASYNC)) {
            bitset_remove(all, (uint32_t)index);
            continue;
        }
        wait_on(description->endpoint);
        if (look(description)) {
            asynchronous_tell_owner(description, slot_of(description)->asynchronous_fd,
                                    reason_for(end_at(description->endpoint)->signalled_events));
        }
    }
}

static long set_owner(struct description *description, int owner, bool is_thread) {
    if (owner &&
        (owner == -1 || owner == shared->housekeeper_pid || process_signal(owner, 0) < 0)) {
        return -ESRCH;
    }
    slot_of(description)->owner_is_thread = is_thread;
    description->owner = owner;
    return 0;
}

static long set_typed_owner(struct description *description, guest_ptr argument) {
    struct f_owner_ex owner;
    if (copy_in(&owner, argument, sizeof owner) < 0) {
        return -EFAULT;
    }
    if (owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP && owner.type != F_OWNER_TID) {
        return -EINVAL;
    }
    if (owner.pid < 0) {
        return -ESRCH;
    }
    return set_owner(description, owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid,
                     owner.type == F_OWNER_TID);
}

static long set_signal(struct description *description, uint64_t number) {
    if (number > SIGNAL_COUNT) {
        return -EINVAL;
    }
    if (number && number != SIGIO && shared->boot.verdicts[SYS_rt_sigqueueinfo]) {
        return unsupported_until(REMEDY_QUEUED_SIGNALS,
                                 "F_SETSIG unless the policy allows rt_sigqueueinfo", -EINVAL);
    }
    description->owner_signal = (uint8_t)number;
    return 0;
}

long asynchronous_control(struct description *description, int command, uint64_t argument) {
    int owner = description->owner;
    struct f_owner_ex typed = {owner < 0 ? F_OWNER_PGRP : F_OWNER_PID, owner < 0 ? -owner : owner};
    if (owner && slot_of(description)->owner_is_thread) {
        typed.type = F_OWNER_TID;
    }
    switch (command) {
    case F_SETOWN:
        return set_owner(description, (int)argument, false);
    case F_GETOWN:
        return owner;
    case F_SETOWN_EX:
        return set_typed_owner(description, argument);
    case F_GETOWN_EX:
        return copy_out(argument, &typed, sizeof typed);
    case F_SETSIG:
        return set_signal(description, argument);
    default:
        return description->owner_signal;
    }
}
