#include "kvm/descriptors.h"

#include "ipc/pinned_fds.h"
#include "kvm/lock.h"
#include "kvm/machine.h"
#include "kvm/thread.h"

bool descriptor_is_pinned_for_monitor(uint32_t fd) {
    return fd == KVM_FD || fd == DEBUGGER_FD;
}

bool descriptor_is_monitors(uint32_t fd) {
    for (const struct thread *thread = all_threads; thread; thread = thread->next) {
        if (thread->vcpu.run && fd == (uint32_t)thread->vcpu.fd) {
            return true;
        }
    }
    return fd == (uint32_t)machine_fd || descriptor_is_pinned_for_monitor(fd);
}

long descriptor_close(const struct guest_call *call) {
    HOLD(memory_lock);
    uint32_t fd = (uint32_t)call->arguments[0];
    return descriptor_is_monitors(fd) ? -EBADF : host(SYS_close, fd);
}
