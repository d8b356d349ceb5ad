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

void asynchronous_switch(struct description *description) {
    tables_lock();
    if (!(atomic_fetch_xor(&description->flags, O_ASYNC) & O_ASYNC)) {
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
        if (look(description) && description->owner) {
            host(SYS_kill, description->owner, SIGIO);
            signal_descriptors_raise();
        }
    }
}

static long set_owner(struct description *description, int owner) {
    if (owner &&
        (owner == -1 || owner == shared->housekeeper_pid || process_signal(owner, 0) < 0)) {
        return -ESRCH;
    }
    description->owner = owner;
    return 0;
}

static long set_typed_owner(struct description *description, guest_ptr argument) {
    struct f_owner_ex owner;
    if (copy_in(&owner, argument, sizeof owner) < 0) {
        return -EFAULT;
    }
    if (owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP) {
        return owner.type == F_OWNER_TID ? unsupported("a thread as a descriptor's owner", -EINVAL)
                                         : -EINVAL;
    }
    return set_owner(description, owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid);
}

long asynchronous_control(struct description *description, int command, uint64_t argument) {
    int owner = description->owner;
    struct f_owner_ex typed = {owner < 0 ? F_OWNER_PGRP : F_OWNER_PID, owner < 0 ? -owner : owner};
    switch (command) {
    case F_SETOWN:
        return set_owner(description, (int)argument);
    case F_GETOWN:
        return owner;
    case F_SETOWN_EX:
        return set_typed_owner(description, argument);
    case F_GETOWN_EX:
        return copy_out(argument, &typed, sizeof typed);
    case F_SETSIG:
        if (argument != 0 && argument != SIGIO) {
            /* Such a signal names its descriptor, which only the kernel may put in one. */
            return argument > SIGNAL_COUNT
                       ? -EINVAL
                       : unsupported("a signal other than SIGIO for a descriptor", -EINVAL);
        }
        description->owner_signal = (uint8_t)argument;
        return 0;
    default:
        return description->owner_signal;
    }
}
