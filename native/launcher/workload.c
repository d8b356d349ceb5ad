#include "launcher/workload.h"

#include "ipc/shared.h"
#include "launcher/boot.h"
#include "launcher/cgroups.h"
#include "launcher/virtual_machine.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/guest_user.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "lib/confine/privileges.h"
#include "lib/service/bells.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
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

/*
 * If core and the outer init are killed together, nobody is left to end the guest. The kernel then
 * kills the workload's process group, as the pipe that core held open loses its last writer.
 */
static void arm_last_resort(void) {
    static const char action[] = "tie the workload to the sandbox";
    must(fcntl(LAST_RESORT_FD, F_SETSIG, SIGKILL), action);
    must(fcntl(LAST_RESORT_FD, F_SETOWN, -getpid()), action);
    must(fcntl(LAST_RESORT_FD, F_SETFL, O_ASYNC), action);
}

static int count_pinned_descriptors(void) {
    if (plan->passed_fd_count > 0) {
        return FIRST_PASSED_FD + MAX_PASSED_FDS;
    }
    if (!layers.has_namespaces) {
        return LAST_RESORT_FD + 1;
    }
    return plan->engine == ENGINE_KVM ? DEBUGGER_FD + 1 : PINNED_FD_COUNT;
}

static void add_passed_descriptors(int *sources) {
    int placeholder = make_placeholder();
    if (layers.has_namespaces) {
        sources[LAST_RESORT_FD] = placeholder;
    }
    for (size_t i = 0; i < MAX_PASSED_FDS; i++) {
        sources[FIRST_PASSED_FD + i] =
            i < plan->passed_fd_count ? plan->passed_fds[i] : placeholder;
    }
}

/* Fills every pinned number, so that fs can never hand a file in at one of them. */
static void pin_descriptors(const struct sandbox *sandbox) {
    _Static_assert((int)KVM_FD == RANDOM_FD && RANDOM_FD == SOCKET_QUEUE_FD, "a plan has one");
    int count = count_pinned_descriptors();
    int queue = sandbox->net.guest_queue_fd;
    int sources[FIRST_PASSED_FD + MAX_PASSED_FDS] = {
        [SHARED_MEMORY_FD] = sandbox->files.memory_fd,
        [RUNTIME_FD] = sandbox->runtime_fd,
        [CORE_WAKE_FD] = sandbox->core.wake_fd,
        [NET_WAKE_FD] = sandbox->net.wake_fd,
        [SOCKET_QUEUE_FD] = queue >= 0 ? queue : sandbox->device_fd,
        [DEBUGGER_FD] = plan->debugger_fd >= 0 ? plan->debugger_fd : sandbox->device_fd,
        [LAST_RESORT_FD] = sandbox->net.alive_fd,
    };
    if (plan->passed_fd_count > 0) {
        add_passed_descriptors(sources);
    }
    move_descriptors(sources, STREAM_COUNT, count);
    bells_pass_to_guest((unsigned)count);
}

/* Its filter has no call that opens a path, but execveat takes one. */
static void leave_only_the_runtime(void) {
    struct ruleset ruleset =
        landlock_create((struct landlock_limits){.files = ACCESS_FILES | ACCESS_UNIX_SOCKETS,
                                                 .scopes = SCOPE_SIGNALS | SCOPE_ABSTRACT_SOCKETS});
    landlock_grant(ruleset, RUNTIME_FD, ACCESS_EXECUTE);
    landlock_enforce(ruleset);
    close_if_open(&ruleset.fd);
}

static void confine(void) {
    guest_user_become();
    drop_capabilities(0);
    leave_only_the_runtime();
    shared->boot.dates_files = layers.has_namespaces && !guest_host_id;
    if (!layers.has_namespaces) {
        /* No read-only mount would keep it from the times of a file that it may only read. */
        forbid_call(SYS_utimensat);
        arm_last_resort();
    }
}

void workload_start(const struct sandbox *sandbox, int fs_socket) {
    message_route = NULL; /* It keeps standard error, and loses the report pipe. */
    shared->boot.workload_pid = getpid();
    cgroup_enter(cgroups_entry(CGROUP_GUEST));
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    send_descriptor(fs_socket, install_doorbell_filter());
    pin_descriptors(sandbox);
    confine();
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
