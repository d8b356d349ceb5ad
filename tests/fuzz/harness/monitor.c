#include "monitor.h"

#include "harness.h"

#include "ipc/pinned_fds.h"
#include "kvm/machine.h"
#include "kvm/memory.h"
#include "lib/confine/descriptors.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    MACHINE_FD = 9
};

long (*debugger_reads)(char *bytes, size_t size);
long (*debugger_writes)(const char *bytes, size_t size);

static bool is_prepared;

void monitor_prepare(void) {
    static struct process process = {.pid = MONITOR_PID};
    AUTO_CLOSE int file = (int)need(memfd_create("mapped", 0), "create a file");
    need(ftruncate(file, 2L * PAGE_BYTES) | dup2(file, MAPPED_FILE_FD), "create a file");
    machine_create();
    for (int tid = MONITOR_PID; tid < MONITOR_PID + 3; tid++) {
        struct thread *thread = thread_allocate();
        thread->process = &process;
        thread->tid = tid;
    }
    memory_start(WINDOW_START + WINDOW_SIZE);
    is_prepared = true;
}

static bool is_in_window(uint64_t start, uint64_t size) {
    expect(guest_has_range(start, size), "a memory call stays in the guest's part");
    return start - WINDOW_START <= WINDOW_SIZE && size <= WINDOW_START + WINDOW_SIZE - start;
}

static bool may_be_made(long number, const uint64_t *argument) {
    if (number == SYS_mmap) {
        expect(argument[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE), "the monitor chooses each address");
        return is_in_window(argument[0], argument[1]) &&
               (argument[3] & MAP_ANONYMOUS || argument[4] == MAPPED_FILE_FD);
    }
    if (number == SYS_mremap) {
        bool is_fixed = argument[3] & MREMAP_FIXED;
        expect(is_fixed || !(argument[3] & MREMAP_MAYMOVE), "the monitor chooses each address");
        return is_in_window(argument[is_fixed ? 4 : 0], argument[2]) &&
               is_in_window(argument[0], argument[1]);
    }
    return is_in_window(argument[0], argument[1]);
}

static long control(uint64_t request, uint64_t argument) {
    if (request == KVM_GET_XSAVE) {
        memset((void *)argument, 0, sizeof(struct vector_state));
    }
    return request == KVM_CREATE_VM ? MACHINE_FD : 0;
}

long host_call(long a0, long a1, long a2, long a3, long a4, long a5, long number) {
    const uint64_t arguments[] = {a0, a1, a2, a3, a4, a5};
    switch (number) {
    case SYS_ioctl:
        return control(a1, a2);
    case SYS_read:
        return debugger_reads((char *)a1, a2);
    case SYS_write:
        expect(a0 == DEBUGGER_FD, (const char *)a1); /* The monitor is giving up. */
        return debugger_writes((const char *)a1, a2);
    case SYS_kill:
    case SYS_rt_tgsigqueueinfo:
        expect(a0 == MONITOR_PID, "signals go to the monitor's own process");
        return 0;
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_madvise:
        if (is_prepared && !may_be_made(number, arguments)) {
            return -ENOMEM;
        }
        long result = syscall(number, a0, a1, a2, a3, a4, a5);
        return result < 0 ? -errno : result;
    default:
        expect(false, "the monitor makes only the calls that the harness knows");
        return -ENOSYS;
    }
}
