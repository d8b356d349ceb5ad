#include "lib/confine/privileges.h"

#include "ipc/shared.h"
#include "lib/confine/fail.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP_IF_EQUAL(value, then, otherwise)                                                      \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), then, otherwise)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

uint64_t held_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    must(syscall(SYS_capget, &header, sets), "read the capabilities");
    return (uint64_t)sets[1].effective << 32 | sets[0].effective;
}

static long set_capabilities(uint64_t held, uint64_t inheritable) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    for (int half = 0; half < 2; half++) {
        sets[half].effective = (uint32_t)(held >> (32 * half));
        sets[half].permitted = sets[half].effective;
        sets[half].inheritable = (uint32_t)(inheritable >> (32 * half));
    }
    return syscall(SYS_capset, &header, sets);
}

void keep_capabilities_across_exec(void) {
    uint64_t held = held_capabilities();
    must(set_capabilities(held, held), "pass capabilities to a service");
    for (unsigned long capability = 0; capability < 64; capability++) {
        if (held >> capability & 1) {
            must(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0),
                 "pass capabilities to a service");
        }
    }
}

/* Without inheritable capabilities, there are no ambient ones either. */
void drop_capabilities(uint64_t kept) {
    must(set_capabilities(kept, 0), "drop capabilities");
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

void become_private_process(const char *name) {
    must(prctl(PR_SET_NAME, name), "name a process");
    must(prctl(PR_SET_DUMPABLE, 0), "hide a process's memory");
}

/* In this order, a parent that dies at any moment is noticed one way or the other. */
void follow_parent(pid_t parent, int signal_number) {
    must(prctl(PR_SET_PDEATHSIG, signal_number), "tie a process to its parent");
    if (getppid() != parent) {
        _exit(EXIT_SANDBOX_FAILED);
    }
}

static long add_filter(const struct sock_fprog *filter, unsigned flags) {
    return must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter),
                "install a seccomp filter");
}

void install_filter(const struct sock_fprog *filter) {
    /* Without TSYNC_ESRCH, a thread that cannot follow would show as a positive result. */
    add_filter(filter, SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH);
}

int install_listening_filter(const struct sock_fprog *filter) {
    return (int)add_filter(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER |
                                       SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
}

/* The filters below only narrow the plan's, which checks the architecture. */

int install_doorbell_filter(void) {
    struct sock_filter program[] = {
        LOAD(nr),
        JUMP_IF_EQUAL(DOORBELL_SYSCALL, 0, 1),
        RETURN(SECCOMP_RET_USER_NOTIF),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof program / sizeof *program, .filter = program};
    return install_listening_filter(&filter);
}

void forbid_call(int number) {
    struct sock_filter program[] = {
        LOAD(nr),
        JUMP_IF_EQUAL(number, 0, 1),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof program / sizeof *program, .filter = program};
    add_filter(&filter, 0);
}

/* Of a pair, only a datagram socket can be aimed elsewhere. SOCK_RAW makes one too. */
void forbid_named_unix_sockets(void) {
    struct sock_filter program[] = {
        LOAD(nr),
        JUMP_IF_EQUAL(SYS_socket, 5, 0),
        JUMP_IF_EQUAL(SYS_socketpair, 0, 7),
        LOAD(args[1]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xf),
        JUMP_IF_EQUAL(SOCK_STREAM, 4, 0),
        JUMP_IF_EQUAL(SOCK_SEQPACKET, 3, 0),
        LOAD(args[0]),
        JUMP_IF_EQUAL(AF_UNIX, 0, 1),
        RETURN(SECCOMP_RET_ERRNO | EACCES),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof program / sizeof *program, .filter = program};
    add_filter(&filter, 0);
}

void restrict_kill(pid_t child, pid_t other_child) {
    struct sock_filter program[] = {
        LOAD(nr),
        JUMP_IF_EQUAL(SYS_kill, 0, 5),
        LOAD(args[0]),
        JUMP_IF_EQUAL(getpid(), 3, 0),
        JUMP_IF_EQUAL(child, 2, 0),
        JUMP_IF_EQUAL(other_child, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof program / sizeof *program, .filter = program};
    add_filter(&filter, 0);
}
