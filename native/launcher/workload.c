/*
 * The step from trusted code to the runtime. The runtime stacks the guest's filter before it reads
 * a byte of the program, because that filter does not allow the calls that lead up to it.
 */
#include "launcher/launcher.h"

#include "launcher/cgroups.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/service/bells.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Fills every pinned number, so that fs can never hand a file in at one of them. */
static void pin_descriptors(const struct sandbox *sandbox) {
    _Static_assert((int)KVM_FD == SOCKET_QUEUE_FD, "no plan has both");
    bool is_kvm = plan->engine == ENGINE_KVM;
    int count = is_kvm ? DEBUGGER_FD + 1 : PINNED_FD_COUNT;
    int spare = is_kvm ? sandbox->kvm_fd : sandbox->net.wake_fd;
    int queue = sandbox->net.guest_queue_fd;
    int sources[DEBUGGER_FD + 1] = {
        [SHARED_MEMORY_FD] = sandbox->files.memory_fd,
        [RUNTIME_FD] = sandbox->runtime_fd,
        [CORE_WAKE_FD] = sandbox->core.wake_fd,
        [NET_WAKE_FD] = sandbox->net.wake_fd,
        [SOCKET_QUEUE_FD] = queue >= 0 ? queue : spare,
        [DEBUGGER_FD] = plan->debugger_fd >= 0 ? plan->debugger_fd : spare,
    };
    /* A source may itself sit at a pinned number, so all move clear first. */
    for (int fd = STREAM_COUNT; fd < count; fd++) {
        sources[fd] = (int)must(fcntl(sources[fd], F_DUPFD, count), "pin a descriptor");
    }
    for (int fd = STREAM_COUNT; fd < count; fd++) {
        must(dup2(sources[fd], fd), "pin a descriptor");
    }
    bells_pass_to_guest((unsigned)count);
}

void workload_start(const struct sandbox *sandbox, int fs_socket) {
    message_route = NULL; /* It keeps standard error, and loses the report pipe. */
    cgroups_enter(CGROUP_GUEST);
    send_descriptor(fs_socket, install_doorbell_filter());
    pin_descriptors(sandbox);
    if (plan->engine == ENGINE_KVM) {
        virtual_machine_prepare_process();
    }
    if (shared->boot.ignored_signals >> (SIGCHLD - 1) & 1) {
        (void)signal(SIGCHLD, SIG_IGN);
    }
    sigprocmask(SIG_SETMASK, &sandbox->caller_mask, NULL);
    syscall(SYS_execveat, RUNTIME_FD, "", sandbox->command, boot_environment(), AT_EMPTY_PATH);
    fail(NULL, "cannot start the runtime: %s", strerror(errno));
}
