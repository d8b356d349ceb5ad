#include "lib/confine/pinned.h"

#include "lib/confine/fail.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    MAX_CALLS = 32,
    WORDS_PER_CALL = 1 + 2 * PINNED_ARGUMENTS,
    STEPS_PER_CALL = 2 * WORDS_PER_CALL + 1,
};

static _Alignas(PAGE_BYTES) char storage[PAGE_BYTES];
static size_t storage_used;
static struct pinned_call calls[MAX_CALLS];
static size_t call_count;

long pin_bytes(const void *bytes, size_t size) {
    if (size > sizeof storage - storage_used) {
        fail(NULL, "there is no room to pin a path");
    }
    char *copy = memcpy(storage + storage_used, bytes, size);
    storage_used += (size + 7) & ~(size_t)7;
    return (long)copy;
}

long pin_text(const char *text) {
    return pin_bytes(text, strlen(text) + 1);
}

const struct pinned_call *pin_call(struct pinned_call call) {
    if (call_count == MAX_CALLS) {
        fail(NULL, "there is no room to pin a call");
    }
    calls[call_count] = call;
    return &calls[call_count++];
}

long pinned_make(const struct pinned_call *call) {
    const long *values = call->arguments;
    return syscall(call->number, values[0], values[1], values[2], values[3], values[4]);
}

/* Allows the call if every word matches, and otherwise goes on to what follows these steps. */
static void compile_call(const struct pinned_call *call, struct sock_filter *steps) {
    uint32_t words[WORDS_PER_CALL] = {(uint32_t)call->number};
    memcpy(words + 1, call->arguments, sizeof call->arguments);
    for (size_t i = 0; i < WORDS_PER_CALL; i++) {
        size_t offset = i == 0 ? offsetof(struct seccomp_data, nr)
                               : offsetof(struct seccomp_data, args) + (i - 1) * sizeof *words;
        uint8_t to_the_end = (uint8_t)(STEPS_PER_CALL - 2 * (i + 1));
        *steps++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
        *steps++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, words[i], 0, to_the_end);
    }
    *steps = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
}

/* This only narrows the plan's filter, which checks the architecture. */
void pins_enforce(void) {
    static const struct sock_filter otherwise[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat2, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_renameat2, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unlinkat, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_filter
        program[(size_t)MAX_CALLS * STEPS_PER_CALL + sizeof otherwise / sizeof *otherwise];
    for (size_t i = 0; i < call_count; i++) {
        compile_call(&calls[i], program + i * STEPS_PER_CALL);
    }
    memcpy(program + call_count * STEPS_PER_CALL, otherwise, sizeof otherwise);
    struct sock_fprog filter = {
        .len = (unsigned short)(call_count * STEPS_PER_CALL + sizeof otherwise / sizeof *otherwise),
        .filter = program,
    };
    must(mprotect(storage, sizeof storage, PROT_READ), "pin the launcher's paths");
    must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter), "install a seccomp filter");
}
