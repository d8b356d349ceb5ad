/*
 * The kernel gives the same few errors for every kind of refusal, so the cause is read off the
 * host's settings and this process's confinement. docs/hosts.md describes each.
 */
#include "lib/confine/obstacles.h"

#include "ipc/pinned_fds.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    VALUE_SIZE = 256,
    HINT_SIZE = 1024,
    RING_MICROSECONDS = 500,
};

/* All at once, because each obstacle in a container hides the next. */
#define CONTAINER_FIX                                                                              \
    "start the container with `--security-opt seccomp=liteshield.json --security-opt "             \
    "systempaths=unconfined` (Podman: `unmask=ALL`) and, if its host has AppArmor, "               \
    "`--security-opt apparmor=liteshield-container`. `liteshield host-profile --help` shows how "  \
    "to get both profiles"

#define KEEP_SETTING "and keep the setting in /etc/sysctl.d"

const char *obstacle_remark;

/* The file's first line, or "" if it cannot be read. */
static const char *read_value(const char *path, char value[VALUE_SIZE]) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, value, VALUE_SIZE - 1);
    value[length > 0 ? length : 0] = '\0';
    value[strcspn(value, "\n")] = '\0';
    return value;
}

static bool is_zero(const char *path) {
    char value[VALUE_SIZE];
    return strcmp(read_value(path, value), "0") == 0;
}

static bool is_in_container(void) {
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
           access("/run/secrets/kubernetes.io", F_OK) == 0;
}

static const char *fix_for_limit(char hint[HINT_SIZE]) {
    static const char *const kinds[] = {"user", "mnt", "pid", "net", "ipc", "uts"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        char path[64];
        (void)snprintf(path, sizeof path, "/proc/sys/user/max_%s_namespaces", kinds[i]);
        if (is_zero(path)) {
            (void)snprintf(hint, HINT_SIZE,
                           "as root, run `sysctl -w user.max_%s_namespaces=15000`, " KEEP_SETTING,
                           kinds[i]);
            return hint;
        }
    }
    return "a limit on namespaces is reached: as root, raise those that `sysctl user` lists, on "
           "the host if this is a container";
}

/* Ubuntu moves a program that has no profile into `unprivileged_userns` as it makes a namespace. */
static const char *fix_for_apparmor(char hint[HINT_SIZE]) {
    static const char restriction[] = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    char label[VALUE_SIZE];
    read_value("/proc/self/attr/apparmor/current", label);
    if (strstr(label, "(enforce)") && !strstr(label, "unprivileged_userns")) {
        (void)snprintf(hint, HINT_SIZE,
                       "the AppArmor profile %s has to allow capability, mount, umount, pivot_root "
                       "and userns. To replace a container's, " CONTAINER_FIX,
                       label);
        return hint;
    }
    bool has_own_profile = strstr(label, "(unconfined)");
    if (has_own_profile || access(restriction, F_OK) < 0 || is_zero(restriction)) {
        return NULL;
    }
    return "AppArmor keeps user namespaces from programs without a profile: run `liteshield "
           "host-profile apparmor | sudo tee /etc/apparmor.d/liteshield && sudo apparmor_parser -r "
           "/etc/apparmor.d/liteshield`. For a bundle, add `--bundle DIR` to the first command";
}

static const char *find_fix(int error, char hint[HINT_SIZE]) {
    if (error == ENOSPC) {
        return fix_for_limit(hint);
    }
    if (error == EINVAL) {
        return "use a kernel with CONFIG_USER_NS, PID_NS, NET_NS, IPC_NS and UTS_NS";
    }
    if (error != EPERM && error != EACCES && error != ENOSYS) {
        return "run `liteshield doctor` to check this host";
    }
    if (is_zero("/proc/sys/kernel/unprivileged_userns_clone")) {
        return "as root, run `sysctl -w kernel.unprivileged_userns_clone=1`, " KEEP_SETTING;
    }
    if (is_in_container()) {
        return CONTAINER_FIX;
    }
    const char *fix = fix_for_apparmor(hint);
    if (fix) {
        return fix;
    }
    if (prctl(PR_GET_SECCOMP) != 0) {
        return "a seccomp filter is in force. In a systemd unit, remove RestrictNamespaces= and "
               "SystemCallFilter=. Otherwise " CONTAINER_FIX;
    }
    return "run it outside any chroot, and see whether SELinux or another security module logs a "
           "denial";
}

static _Noreturn void refuse(const char *fix, const char *action, int error) {
    char hint[2 * HINT_SIZE];
    (void)snprintf(hint, sizeof hint, "%s%s%s", fix, obstacle_remark ? ". " : "",
                   obstacle_remark ? obstacle_remark : "");
    errno = error;
    fail(hint, "cannot %s: %s", action, strerror(error));
}

long must_be_permitted(long result, const char *action) {
    if (result < 0) {
        int error = errno;
        char hint[HINT_SIZE];
        refuse(find_fix(error, hint), action, error);
    }
    return result;
}

void must_map_users(bool is_mapped) {
    if (!is_mapped && errno == EPERM && geteuid() == 0 && !prctl(PR_CAPBSET_READ, CAP_SETFCAP)) {
        refuse("start it as an ordinary user, or give root CAP_SETFCAP, as with --cap-add SETFCAP",
               "map root into the sandbox", EPERM);
    }
    must_be_permitted(is_mapped ? 0 : -1, "map the user into the sandbox");
}

int check_limit_on_networks(void) {
    bool is_forbidden = is_zero("/proc/sys/user/max_net_namespaces");
    errno = ENOSPC;
    return is_forbidden ? -1 : 0;
}

long must_mount_procfs(long result) {
    static const char action[] = "mount the sandbox's /proc";
    if (result < 0 && errno == EPERM) {
        refuse(
            "no mount may cover a part of /proc. In a systemd unit, remove ProtectKernelTunables=, "
            "ProtectKernelLogs=, ProtectHostname= and ProcSubset=. Otherwise " CONTAINER_FIX,
            action, EPERM);
    }
    return must_be_permitted(result, action);
}

static void ignore(int signal_number) {
    (void)signal_number;
}

/* Nobody answers, so a ring that became a notification waits until the timer interrupts it. */
static _Noreturn void ring_in_vain(void) {
    on_failure = NULL;
    must(prctl(PR_SET_DUMPABLE, 0), "hide a process's memory");
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    install_doorbell_filter();

    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGALRM);
    sigprocmask(SIG_SETMASK, &others, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    struct timeval pause = {.tv_usec = RING_MICROSECONDS};
    must(setitimer(ITIMER_REAL, &(struct itimerval){pause, pause}, NULL), "set a timer");
    _exit(syscall(DOORBELL_SYSCALL) < 0 && errno == EINTR ? 0 : 1);
}

/* A guest cannot tell such a refusal from the death of fs, and would wait for ever. */
void require_doorbell(void) {
    if (prctl(PR_GET_SECCOMP) == 0) {
        return;
    }
    /* This child sends no SIGCHLD. */
    pid_t child = (pid_t)must(syscall(SYS_clone, 0, NULL, NULL, NULL, 0), "start a process");
    if (child == 0) {
        ring_in_vain();
    }
    int status;
    must(waitpid(child, &status, __WALL), "wait for a process");
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SANDBOX_FAILED) {
        fail("run `liteshield doctor` to check this host", "cannot use seccomp's notifications");
    }
    if (status != 0) {
        fail("add it to the allow list: Linux does not implement it. For a container, "
             "`liteshield host-profile container-seccomp` prints a whole profile",
             "the caller's seccomp filter refuses epoll_wait_old, by which a workload calls for "
             "its files");
    }
}
