#include "kvm/porter.h"

#include "ipc/cpu.h"
#include "ipc/porter.h"
#include "kvm/descriptors.h"
#include "kvm/lock.h"
#include "kvm/signals.h"
#include "kvm/tasks.h"

#include <linux/futex.h>
#include <linux/sched.h>

enum {
    FIRST_STREAK = 16,
    MOST_DOUBLINGS = 10,
    CALLS_THAT_PAY = 32,
    PATIENCE_TICKS = MOST_SPIN_TICKS,
};

static long make_call(const volatile struct tray *guest) {
    uint32_t fd = (uint32_t)guest->fd;
    if (descriptor_is_pinned_for_monitor(fd)) {
        return -EBADF;
    }
    return host(guest->is_write ? SYS_pwrite64 : SYS_pread64, fd, guest_pointer(guest->address),
                guest->size, guest->offset);
}

/* Closes the tray if it stays empty. */
static bool await_call(struct tray *tray) {
    uint64_t start = cpu_ticks();
    while (tray->state == TRAY_OPEN && cpu_ticks() - start < PATIENCE_TICKS) {
        cpu_relax();
    }
    uint32_t state = TRAY_OPEN;
    return !atomic_compare_exchange_strong(&tray->state, &state, TRAY_CLOSED) &&
           state != TRAY_CLOSED;
}

/* Returns how many calls it made. One that the caller did not wait out is the last. */
static uint64_t serve(struct tray *tray) {
    uint64_t calls = 0;
    for (tray->state = TRAY_OPEN; await_call(tray); calls++) {
        tray->result = make_call(tray);
        uint32_t state = TRAY_FULL;
        if (!atomic_compare_exchange_strong(&tray->state, &state, TRAY_OPEN)) {
            tray->state = TRAY_CLOSED;
            host(SYS_futex, &tray->state, FUTEX_WAKE_PRIVATE, 1);
            break;
        }
    }
    return calls;
}

/* Every signal stays blocked, as the thread has no vCPU to deliver one to. */
static _Noreturn void run_porter(struct thread *thread) {
    struct porter *porter = &thread->process->porter;
    bool has_paid = serve((struct tray *)porter->tray) >= CALLS_THAT_PAY;
    porter->doublings = has_paid ? 0 : (uint32_t)lesser(porter->doublings + 1, MOST_DOUBLINGS);
    porter->exists = false;
    host_exit_thread(&thread->in_use, 0, OWN_CALL);
}

static struct thread *allocate(void) {
    HOLD(memory_lock);
    return thread_allocate();
}

static bool start_porter(const struct thread *caller) {
    const uint64_t flags =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS;
    if (signals_hold() < 0) {
        return false;
    }
    struct thread *thread = allocate();
    long result = -EAGAIN;
    if (thread) {
        thread->process = caller->process;
        thread->stack_guard = caller->stack_guard;
        result = host_clone(flags, thread, 0, 0, thread, run_porter, OWN_CALL);
    }
    if (thread && result < 0) {
        thread->in_use = 0;
    }
    signals_release();
    return result > 0;
}

void porter_consider(struct thread *thread, guest_ptr tray) {
    struct porter *porter = &thread->process->porter;
    uint64_t now = cpu_ticks();
    thread->transfer_streak = now - thread->last_transfer < 2 * (uint64_t)PATIENCE_TICKS
                                  ? thread->transfer_streak + 1
                                  : 0;
    thread->last_transfer = now;
    if (!tray || thread->transfer_streak < (uint32_t)FIRST_STREAK << porter->doublings) {
        return;
    }
    thread->transfer_streak = 0;
    if (thread->process->borrows_memory || tray % _Alignof(struct tray) ||
        !guest_can_touch(tray, sizeof(struct tray), true) ||
        atomic_exchange(&porter->exists, true)) {
        return;
    }
    porter->tray = tray;
    if (!start_porter(thread)) {
        porter->exists = false;
    }
}
