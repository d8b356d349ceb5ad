/*
 * The step from trusted code to the runtime. The runtime stacks the guest's filter before it reads
 * a byte of the program, because that filter does not allow the calls that lead up to it.
 */
#include "launcher/launcher.h"

#include "confine/descriptors.h"
#include "confine/fail.h"
#include "confine/privileges.h"
#include "launcher/cgroups.h"
#include "services/bells.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Fills every pinned number, so that fs can never hand a file in at one of them. */
static void pin_descriptors(const struct sandbox *sandbox) {
    int queue = sandbox->net.guest_queue_fd;
    int sources[PINNED_FD_COUNT] = {
        [SHARED_MEMORY_FD] = sandbox->memory_fd,
        [RUNTIME_FD] = sandbox->runtime_fd,
        [CORE_WAKE_FD] = sandbox->core.wake_fd,
        [NET_WAKE_FD] = sandbox->net.wake_fd,
        [SOCKET_QUEUE_FD] = queue >= 0 ? queue : sandbox->net.wake_fd,
    };
    /* A source may itself sit at a pinned number, so all move clear first. */
    for (int fd = STREAM_COUNT; fd < PINNED_FD_COUNT; fd++) {
        sources[fd] = (int)must(fcntl(sources[fd], F_DUPFD, PINNED_FD_COUNT), "pin a descriptor");
    }
    for (int fd = STREAM_COUNT; fd < PINNED_FD_COUNT; fd++) {
        must(dup2(sources[fd], fd), "pin a descriptor");
    }
    bells_pass_to_guest();
}

void workload_start(const struct sandbox *sandbox, int fs_socket) {
    cgroups_enter(CGROUP_GUEST);
    send_descriptor(fs_socket, install_doorbell_filter());
    pin_descriptors(sandbox);
    if (shared->boot.ignored_signals >> (SIGCHLD - 1) & 1) {
        (void)signal(SIGCHLD, SIG_IGN);
    }
    sigprocmask(SIG_SETMASK, &sandbox->caller_mask, NULL);
    syscall(SYS_execveat, RUNTIME_FD, "", sandbox->command, boot_environment(), AT_EMPTY_PATH);
    fail(NULL, "cannot start the runtime: %s", strerror(errno));
}
