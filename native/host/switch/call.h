/*
 * A notified call, and the thread that waits in it. All that is read from the caller is a copy,
 * which its other threads cannot change. Functions return a value or -errno.
 */
#pragma once

#include "ipc/shared.h"

#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

struct call {
    int listener;
    uint64_t id;
    pid_t thread;
    struct seccomp_data guest;
};

/* What a handler may return besides 0 and -errno. */
enum {
    CALL_CONTINUES = 1, /* The kernel makes the call, and reads its arguments again. */
    CALL_IS_PENDING,    /* Something else will answer. */
};

enum {
    MAX_CALLER_GROUPS = 256
};

struct caller_status {
    char name[16];
    pid_t process;
    pid_t own_pid; /* as it knows itself */
    int descriptor_room;
    mode_t umask;
    uid_t uid;
    gid_t gid;
    gid_t groups[MAX_CALLER_GROUPS];
    size_t group_count;
    uint64_t capabilities;
    uint64_t own_signals;
    uint64_t shared_signals;
    uint64_t blocked_signals;
};

void calls_setup(int procfs);

static inline struct call call_from(int listener, const struct seccomp_notif *notification) {
    return (struct call){listener, notification->id, (pid_t)notification->pid, notification->data};
}

static inline int call_descriptor(const struct call *call) {
    return (int)call->guest.args[0];
}

/* Thread IDs are reused, so what was learnt by one counts only if this holds afterwards. */
bool call_is_waiting(const struct call *call);
void call_answer(const struct call *call, long result);

int call_copy_descriptor(const struct call *call, int guest_fd);
int call_replace_descriptor(const struct call *call, int guest_fd, int fd, bool closes_on_exec);
int call_read(const struct call *call, uint64_t guest_pointer, void *bytes, size_t size);

/* The names are those in the caller's directory of procfs. */
int call_open(const struct call *call, const char *name, int flags);
int call_look_at(const struct call *call, const char *name, struct stat *status);
int call_read_lines(const struct call *call, const char *name,
                    void (*take)(const char *line, void *context), void *context);

int call_read_status(const struct call *call, struct caller_status *status);

/* For reports. */
struct request_header call_describe(const struct call *call);

/* Whether no other thread could change its descriptors. The filter lets no processes share any. */
bool call_is_alone(const struct call *call);
