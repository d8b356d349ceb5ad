/* A thread's life: enter the guest, and serve the exit. */
#include "ipc/monitor.h"
#include "kvm/calls.h"
#include "kvm/exceptions.h"
#include "kvm/gdb/debugger.h"
#include "kvm/machine.h"
#include "kvm/signals.h"

#include <linux/futex.h>

enum {
    PAUSE_NANOS = 10 * 1000 * 1000,
    MOST_PAUSES = 100,
};

static void exit_for_port(struct thread *thread) {
    const struct kvm_run *run = thread->vcpu.run;
    thread->missing_pages = 0;
    if (run->io.direction != KVM_EXIT_IO_OUT || run->io.size != 1) {
        exit_for_bad_instruction(thread);
    } else if (run->io.port == SYSCALL_PORT) {
        exit_for_syscall(thread);
    } else {
        calls_serve(thread);
    }
}

static void serve_exit(struct thread *thread) {
    switch (thread->vcpu.run->exit_reason) {
    case KVM_EXIT_IO:
        exit_for_port(thread);
        break;
    case KVM_EXIT_HLT:
        exit_for_exception(thread);
        break;
    case KVM_EXIT_INTERNAL_ERROR:
    case KVM_EXIT_MMIO:
        exit_for_bad_instruction(thread);
        break;
    case KVM_EXIT_FAIL_ENTRY:
        monitor_fail_with_reason("enter the guest, which the processor refuses",
                                 thread->vcpu.run->fail_entry.hardware_entry_failure_reason);
    default:
        monitor_fail_with_reason("go on after an exit that it did not expect",
                                 thread->vcpu.run->exit_reason);
    }
}

/* Returns once nothing waits, or the vCPU has to reach an exit first. */
static void attend(struct thread *thread) {
    for (;;) {
        /* The signal handler sets `attention` and then this, so one of the two is seen. */
        thread->vcpu.run->immediate_exit = 0;
        atomic_signal_fence(memory_order_seq_cst);
        /* A signal waits for a debugger's single step, which would otherwise never get anywhere. */
        uint32_t due = thread->attention & (thread->vcpu.steps ? DEBUGGER_CALLS : ~0U);
        if (!due || !vcpu_is_between_instructions(&thread->vcpu)) {
            break;
        }
        if (due & DEBUGGER_CALLS) {
            thread->attention &= ~(uint32_t)DEBUGGER_CALLS;
            debugger_answer_call(thread);
        } else {
            signals_deliver_arrival(thread);
        }
    }
}

/* Recent kernels start a thread when a machine first runs, which a limit on processes can refuse.
 */
static void await_room_for_thread(uint32_t *pauses) {
    if (++*pauses > MOST_PAUSES) {
        monitor_fail("start a process: KVM needs a thread for each, and a limit refuses it", 0);
    }
    host(SYS_futex, pauses, FUTEX_WAIT_PRIVATE, *pauses,
         &(struct timespec){.tv_nsec = PAUSE_NANOS});
}

void thread_run(struct thread *thread) {
    for (uint32_t pauses = 0;;) {
        attend(thread);
        long result = vcpu_run(&thread->vcpu);
        if (result == 0) {
            pauses = 0;
            serve_exit(thread);
        } else if (result == -EFAULT) {
            exit_for_missing_page(thread);
        } else if (result == -EAGAIN) {
            await_room_for_thread(&pauses);
        } else if (result != -EINTR) {
            monitor_fail("run a vCPU", result);
        }
    }
}
