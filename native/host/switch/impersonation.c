/*
 * A Unix socket's path means something only under the caller's root and directory, and the caller's
 * identity decides who may use it. A short-lived child takes all of these on, makes the call with
 * our copies of the socket and the address, and answers. It may block.
 *
 * The child takes the caller's user, groups and umask, but not its AppArmor, SELinux or Landlock
 * rules. The other end of the socket sees the PID 0 in SO_PEERCRED.
 */
#include "host/switch/socket_calls.h"
#include "host/switch/sockets.h"
#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_CHILDREN = 256
};

static unsigned running;
static ino_t own_user_namespace;

void impersonation_setup(int procfs) {
    struct stat status;
    must(fstatat(procfs, "self/ns/user", &status, 0), "look at the user namespace");
    own_user_namespace = status.st_ino;
    must(prctl(PR_SET_KEEPCAPS, 1), "keep capabilities across a change of user");
}

/* Capabilities in a namespace that the workload has made mean nothing in ours. */
static bool overrides_modes(const struct call *call, const struct caller_status *caller) {
    struct stat namespace;
    return caller->capabilities >> CAP_DAC_OVERRIDE & 1 &&
           call_look_at(call, "ns/user", &namespace) == 0 && namespace.st_ino == own_user_namespace;
}

/* These are raw calls, because the C library would try to include threads that the child lacks. */
static int take_identity(const struct caller_status *caller, bool overrides) {
    /* EPERM means that the namespace forbids the call, so the caller has not changed them either.
     */
    if (syscall(SYS_setgroups, caller->group_count, caller->groups) < 0 &&
        syscall(SYS_setgroups, 0, NULL) < 0 && errno != EPERM) {
        return -errno;
    }
    uint32_t kept = overrides ? 1U << CAP_DAC_OVERRIDE : 0;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{.effective = kept, .permitted = kept}};
    if (syscall(SYS_setresgid, caller->gid, caller->gid, caller->gid) < 0 ||
        syscall(SYS_setresuid, caller->uid, caller->uid, caller->uid) < 0 ||
        syscall(SYS_capset, &header, sets) < 0) {
        return -errno;
    }
    umask(caller->umask);
    return 0;
}

static int become_caller(const struct call *call, int socket) {
    struct caller_status caller;
    int root = call_open(call, "root", O_PATH);
    int directory = call_open(call, "cwd", O_PATH);
    int error = call_read_status(call, &caller);
    bool overrides = overrides_modes(call, &caller);
    if (root < 0 || directory < 0 || error || !call_is_waiting(call)) {
        return -EACCES;
    }
    if (fchdir(root) < 0 || chroot(".") < 0 || fchdir(directory) < 0) {
        return -errno;
    }
    keep_only_descriptors((const int[]){call->listener, socket}, 2);
    return take_identity(&caller, overrides);
}

long impersonate_caller(const struct call *call, int socket, const struct guest_address *address) {
    while (running > 0 && wait_for_child(-1, NULL, WNOHANG | __WALL, NULL) > 0) {
        running--;
    }
    pid_t child = running < MAX_CHILDREN ? (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0) : -1;
    if (child < 0) {
        return -EAGAIN;
    }
    if (child == 0) {
        int error = become_caller(call, socket);
        call_answer(call, error ? error : call_make(call, socket, address));
        _exit(0);
    }
    running++;
    return CALL_IS_PENDING;
}
