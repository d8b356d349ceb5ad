#include "launcher/workload.h"

#include "ipc/shared.h"
#include "launcher/boot.h"
#include "launcher/cgroups.h"
#include "launcher/virtual_machine.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/service/bells.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

int workload_open_random_device(void) {
    char byte; /* This waits until the kernel's generator is seeded, which a read does not. */
    must(getrandom(&byte, sizeof byte, 0), "get random numbers");
    int fd = (int)must(open("/dev/urandom", O_RDONLY | O_CLOEXEC), "open /dev/urandom");
    struct stat status;
    must(fstat(fd, &status), "examine /dev/urandom");
    if (!S_ISCHR(status.st_mode) || status.st_rdev != makedev(1, 9)) {
        fail(NULL, "/dev/urandom is not the kernel's source of random bytes");
    }
    return fd;
}

/* Fills every pinned number, so that fs can never hand a file in at one of them. */
static void pin_descriptors(const struct sandbox *sandbox) {
    _Static_assert((int)KVM_FD == RANDOM_FD && RANDOM_FD == SOCKET_QUEUE_FD, "a plan has one");
    bool is_kvm = plan->engine == ENGINE_KVM;
    int count = is_kvm ? DEBUGGER_FD + 1 : PINNED_FD_COUNT;
    int queue = sandbox->net.guest_queue_fd;
    int sources[DEBUGGER_FD + 1] = {
        [SHARED_MEMORY_FD] = sandbox->files.memory_fd,
        [RUNTIME_FD] = sandbox->runtime_fd,
        [CORE_WAKE_FD] = sandbox->core.wake_fd,
        [NET_WAKE_FD] = sandbox->net.wake_fd,
        [SOCKET_QUEUE_FD] = queue >= 0 ? queue : sandbox->device_fd,
        [DEBUGGER_FD] = plan->debugger_fd >= 0 ? plan->debugger_fd : sandbox->device_fd,
    };
    move_descriptors(sources, STREAM_COUNT, count);
    bells_pass_to_guest((unsigned)count);
}

void workload_start(const struct sandbox *sandbox, int fs_socket) {
    message_route = NULL; /* It keeps standard error, and loses the report pipe. */
    cgroup_enter(cgroups_entry(CGROUP_GUEST));
    send_descriptor(fs_socket, install_doorbell_filter());
    pin_descriptors(sandbox);
    if (plan->engine == ENGINE_KVM) {
        virtual_machine_prepare_process();
    }
    if (shared->boot.ignored_signals >> (SIGCHLD - 1) & 1) {
        (void)signal(SIGCHLD, SIG_IGN);
    }
    must(setrlimit(RLIMIT_AS, &sandbox->workload_addresses), "restore a resource limit");
    sigprocmask(SIG_SETMASK, &sandbox->caller_mask, NULL);
    syscall(SYS_execveat, RUNTIME_FD, "", sandbox->command, boot_environment(), AT_EMPTY_PATH);
    fail(NULL, "cannot start the runtime: %s", strerror(errno));
}
