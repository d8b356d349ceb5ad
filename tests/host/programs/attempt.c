/* `attempt NAME...` makes each named call once, harmlessly, and prints "NAME: ok" or the errno. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static long set_speculation(void) {
    /* Where the processor has no such control, the call has still reached the kernel. */
    long result = prctl(PR_SET_SPECULATION_CTRL, PR_SPEC_STORE_BYPASS, PR_SPEC_DISABLE, 0, 0);
    return errno == EINVAL ? result : 0;
}

static long set_name(void) {
    return prctl(PR_SET_NAME, "attempt");
}

/* The kernel reads only the low half of the option. */
static long set_name_in_disguise(void) {
    return syscall(SYS_prctl, 1UL << 32 | PR_SET_NAME, "attempt");
}

static long unshare_files(void) {
    return unshare(CLONE_FILES);
}

static long unshare_users(void) {
    return unshare(CLONE_NEWUSER);
}

static long collect(long child) {
    if (child == 0) {
        _exit(0);
    }
    return child < 0 ? child : waitpid((pid_t)child, NULL, 0);
}

static long clone_users(void) {
    return collect(syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
}

static long clone3_users(void) {
    struct clone_args arguments = {.flags = CLONE_NEWUSER, .exit_signal = SIGCHLD};
    return collect(syscall(SYS_clone3, &arguments, sizeof arguments));
}

/* Only the kernel knows that there is no such command. */
static long call_bpf(void) {
    return syscall(SYS_bpf, -1, NULL, 0) < 0 && (errno == EINVAL || errno == E2BIG) ? 0 : -1;
}

static long trace_child(void) {
    pid_t child = fork();
    if (child == 0) {
        pause();
    }
    long result = ptrace(PTRACE_SEIZE, child, 0, 0);
    int error = errno;
    kill(child, SIGKILL);
    errno = error;
    return result;
}

static long trace_init(void) {
    return ptrace(PTRACE_SEIZE, 1, 0, 0);
}

static long keep_group(void) {
    return setgid(getgid());
}

static long change_group(void) {
    return setgid(4001);
}

static long open_raw_socket(void) {
    return socket(AF_INET, SOCK_RAW, IPPROTO_ICMP);
}

static long open_packet_socket(void) {
    return socket(AF_PACKET, SOCK_DGRAM, 0);
}

static long wait_by_id(void) {
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG) < 0 && errno != ECHILD ? -1 : 0;
}

static long read_inits_environ(void) {
    return open("/proc/1/environ", O_RDONLY);
}

static long read_siblings_environ(void) {
    pid_t child = fork();
    if (child == 0) {
        pause();
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/environ", child);
    long result = open(path, O_RDONLY);
    int error = errno;
    kill(child, SIGKILL);
    errno = error;
    return result;
}

static long raise_capability(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    syscall(SYS_capget, &header, sets);
    sets[0].inheritable |= 1U << CAP_NET_ADMIN;
    return syscall(SYS_capset, &header, sets);
}

static long inject_input(void) {
    return syscall(SYS_ioctl, STDIN_FILENO, 1UL << 32 | TIOCSTI, "x");
}

static long set_up_ring(void) {
    return syscall(SYS_io_uring_setup, 0, NULL);
}

static const struct attempt {
    const char *name;
    long (*make)(void);
} attempts[] = {
    {"speculation", set_speculation},
    {"name", set_name},
    {"disguised-name", set_name_in_disguise},
    {"unshare-files", unshare_files},
    {"unshare-users", unshare_users},
    {"clone-users", clone_users},
    {"clone3-users", clone3_users},
    {"bpf", call_bpf},
    {"trace-child", trace_child},
    {"trace-init", trace_init},
    {"keep-group", keep_group},
    {"change-group", change_group},
    {"raw-socket", open_raw_socket},
    {"packet-socket", open_packet_socket},
    {"waitid", wait_by_id},
    {"inits-environ", read_inits_environ},
    {"siblings-environ", read_siblings_environ},
    {"raise-capability", raise_capability},
    {"inject-input", inject_input},
    {"io_uring", set_up_ring},
};

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        for (size_t j = 0; j < sizeof attempts / sizeof *attempts; j++) {
            if (strcmp(arguments[i], attempts[j].name) == 0) {
                errno = 0;
                long result = attempts[j].make();
                dprintf(STDOUT_FILENO, "%s: %s\n", arguments[i],
                        result < 0 ? strerrorname_np(errno) : "ok");
            }
        }
    }
    return 0;
}
