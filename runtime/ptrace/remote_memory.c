#include "ptrace/remote_memory.h"

#include "clock.h"
#include "ptrace/links.h"
#include "requests.h"

#include <linux/futex.h>

enum {
    REMINDER_NANOS = 10 * 1000 * 1000,
    MOST_REMINDERS = 1000,
};

static size_t copy_pages(struct remote_copy *copy) {
    size_t done = 0;
    while (done < copy->size) {
        guest_ptr address = copy->address + done;
        size_t step = smaller(copy->size - done, PAGE_BYTES - address % PAGE_BYTES);
        long result = copy->is_write ? copy_out(address, copy->bytes + done, step)
                                     : copy_in(copy->bytes + done, address, step);
        if (result < 0) {
            break;
        }
        done += step;
    }
    return done;
}

void remote_memory_serve(void) {
    struct remote_copy *copy = &tables()->tracing.copy;
    uint32_t ticket = current_thread()->ticket;
    uint32_t asked = ticket;
    if (atomic_compare_exchange_strong(&copy->state, &asked, ticket | COPY_TAKEN)) {
        copy->size = copy_pages(copy);
        atomic_store(&copy->state, COPY_DONE); /* Releases the bytes to the asker. */
        host(SYS_futex, &copy->state, FUTEX_WAKE, 1);
    }
}

static bool is_alive(uint32_t ticket) {
    const struct thread_record *thread = thread_record_at(ticket_slot(ticket));
    return atomic_load(&thread->ticket) == ticket && !thread->killed &&
           process_status(thread->process).state != PROCESS_DEAD;
}

static void remind(uint32_t thread_slot) {
    struct tracee *tracee = tracee_at(thread_slot);
    if (thread_slot == current_thread()->slot) {
        remote_memory_serve();
    } else if (atomic_load(&tracee->state) == TRACEE_RUNNING) {
        thread_nudge(thread_slot);
    } else {
        tracee_ring(tracee);
    }
}

/* Returns once nobody is working on the request. */
static long await_copy(struct remote_copy *copy) {
    for (int reminders = 0;; reminders++) {
        uint32_t state = atomic_load(&copy->state);
        if (state == COPY_IDLE || state == COPY_DONE) {
            return 0;
        }
        uint32_t ticket = state & ~COPY_TAKEN;
        bool is_silent = state == ticket && reminders >= MOST_REMINDERS;
        if ((is_silent || !is_alive(ticket)) &&
            atomic_compare_exchange_strong(&copy->state, &state, COPY_IDLE)) {
            return is_silent ? -ETIMEDOUT : -ESRCH;
        }
        if (state == ticket) {
            remind(ticket_slot(ticket));
        }
        host(SYS_futex, &copy->state, FUTEX_WAIT, state,
             &(struct timespec){.tv_nsec = REMINDER_NANOS});
    }
}

static long copy_part(uint32_t ticket, guest_ptr address, size_t size, struct transfer *local,
                      bool is_write) {
    struct remote_copy *copy = &tables()->tracing.copy;
    struct transfer ahead = *local;
    if (is_write && transfer_load(&ahead, copy->bytes, size) < 0) {
        return -EFAULT;
    }
    copy->is_write = is_write;
    copy->address = address;
    copy->size = size;
    atomic_store(&copy->state, ticket); /* Releases the request to the thread. */
    long result = await_copy(copy);
    if (result < 0) {
        return result;
    }
    size_t copied = smaller(copy->size, size);
    if (is_write) {
        transfer_advance(local, copied);
    } else {
        result = transfer_store(local, copy->bytes, copied);
    }
    return copied < size ? -EFAULT : result;
}

long remote_memory_copy(uint32_t thread_slot, guest_ptr address, size_t size,
                        struct transfer *local, bool is_write) {
    struct remote_copy *copy = &tables()->tracing.copy;
    uint32_t ticket = atomic_load(&thread_record_at(thread_slot)->ticket);
    long result = ticket ? 0 : -ESRCH;
    for (size_t done = 0; result == 0 && done < size && local->left > 0;) {
        size_t step = smaller(size - done, smaller(transfer_peek(local).size, REMOTE_COPY_SIZE));
        if (lock_acquire(&copy->lock)) {
            await_copy(copy); /* Its last owner was killed. */
        }
        result = copy_part(ticket, address + done, step, local, is_write);
        lock_release(&copy->lock);
        done += step;
    }
    return result == -ETIMEDOUT ? unsupported("the memory of a process that is stopped", -EPERM)
                                : result;
}

static long copy_vectors(int pid, guest_ptr local_vector, size_t local_count,
                         guest_ptr remote_vector, size_t remote_count, bool is_write) {
    struct segment local_segments[MAX_SEGMENTS];
    struct segment remote_segments[MAX_SEGMENTS];
    struct transfer local;
    struct transfer remote;
    long result = transfer_of_vector(&local, local_segments, local_vector, local_count);
    if (result < 0 || local.left == 0) {
        return result;
    }
    result = transfer_of_vector(&remote, remote_segments, remote_vector, remote_count);
    if (result < 0 || remote.left == 0) {
        return result;
    }
    uint32_t slot = thread_slot_of(pid);
    if (!slot) {
        return -ESRCH;
    }
    uint32_t process = thread_record_at(slot)->process;
    if (!may_inspect_process(current_process()->slot, process)) {
        return -EPERM;
    }
    slot = process == current_process()->slot ? current_thread()->slot : slot;
    for (size_t i = 0; result == 0 && i < remote_count; i++) {
        result = remote_memory_copy(slot, remote_segments[i].address, remote_segments[i].size,
                                    &local, is_write);
    }
    return transfer_result(&local, result);
}

long sys_process_vm_readv(int pid, guest_ptr local, size_t local_count, guest_ptr remote,
                          size_t remote_count, unsigned long flags) {
    return flags ? -EINVAL : copy_vectors(pid, local, local_count, remote, remote_count, false);
}

long sys_process_vm_writev(int pid, guest_ptr local, size_t local_count, guest_ptr remote,
                           size_t remote_count, unsigned long flags) {
    return flags ? -EINVAL : copy_vectors(pid, local, local_count, remote, remote_count, true);
}
