#include "host/init/unmapped_ids.h"

#include "lib/confine/privileges.h"
#include "lib/service/service.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

/* For each argument: a user, a group, or neither. */
static const struct call_with_ids {
    uint32_t syscall;
    const char *arguments;
} calls[] = {
    {SYS_setuid, "u"},    {SYS_setreuid, "uu"},   {SYS_setresuid, "uuu"}, {SYS_setgid, "g"},
    {SYS_setregid, "gg"}, {SYS_setresgid, "ggg"}, {SYS_chown, "-ug"},     {SYS_fchown, "-ug"},
    {SYS_lchown, "-ug"},  {SYS_fchownat, "--ug"},
};

/* This filter's error would come before the broker's report. */
static bool policy_limits(uint32_t syscall) {
    for (size_t i = 0; i < plan->host.rule_count; i++) {
        enum call_verdict verdict = plan->host.rules[i].verdict;
        if (plan->host.rules[i].syscall == syscall &&
            (verdict == CALL_REFUSED || verdict == CALL_AUDITED)) {
            return true;
        }
    }
    return false;
}

static struct sock_filter load(size_t offset) {
    return (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static struct sock_filter jump_if_equal(uint32_t value, size_t then, size_t otherwise) {
    return (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, (uint8_t)then,
                                        (uint8_t)otherwise);
}

static struct sock_filter *compile_argument(struct sock_filter *next, size_t index, bool group,
                                            const struct identities *mapped) {
    *next++ = load(offsetof(struct seccomp_data, args) + index * sizeof(uint64_t));
    *next++ = jump_if_equal(UINT32_MAX, mapped->count + 1, 0); /* It leaves the ID as it is. */
    for (uint32_t i = 0; i < mapped->count; i++) {
        const struct identity *identity = &mapped->list[i];
        *next++ = jump_if_equal(group ? identity->gid : identity->uid, mapped->count - i, 0);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
    return next;
}

_Static_assert(3 * (MAX_IDENTITIES + 3) <= UINT8_MAX, "one jump has to pass a call's checks");

/* This only narrows the plan's filter, which checks the architecture. */
void unmapped_ids_refuse(const struct identities *mapped) {
    static struct sock_filter program[BPF_MAXINSNS];
    struct sock_filter *next = program;
    for (const struct call_with_ids *call = calls; call < calls + sizeof calls / sizeof *calls;
         call++) {
        if (policy_limits(call->syscall)) {
            continue;
        }
        *next++ = load(offsetof(struct seccomp_data, nr));
        struct sock_filter *test = next++;
        for (size_t i = 0; call->arguments[i]; i++) {
            if (call->arguments[i] != '-') {
                next = compile_argument(next, i, call->arguments[i] == 'g', mapped);
            }
        }
        *test = jump_if_equal(call->syscall, 0, (size_t)(next - test - 1));
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    install_filter(&(struct sock_fprog){(unsigned short)(next - program), program});
}
