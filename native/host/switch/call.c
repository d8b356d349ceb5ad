#include "host/switch/call.h"

#include "host/switch/restarts.h"
#include "lib/confine/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    THREAD_SLOTS = 64,
    PIDFD_OF_THREAD = O_EXCL, /* Linux 6.9 */
    PATH_SIZE = 64,
    LINES_SIZE = 4096,
};

static struct known_thread {
    pid_t id;
    int pidfd;
} threads[THREAD_SLOTS];

static int processes;

void calls_setup(int procfs) {
    processes = procfs;
}

bool call_is_waiting(const struct call *call) {
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

void call_answer(const struct call *call, long result) {
    if (result == CALL_IS_PENDING) {
        return;
    }
    result = restarts_correct(call, result);
    struct seccomp_notif_resp response = {
        .id = call->id,
        .error = result < 0 ? (int32_t)result : 0,
        .flags = result == CALL_CONTINUES ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
    };
    bool was_accepted = ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
    restarts_note_answer(call, result, was_accepted);
}

static int open_pidfd(const struct call *call, pid_t id, unsigned flags) {
    int pidfd = (int)syscall(SYS_pidfd_open, id, flags);
    if (pidfd >= 0 && !call_is_waiting(call)) {
        close(pidfd);
        return -ESRCH;
    }
    return pidfd < 0 ? -errno : pidfd;
}

static int copy_from(int pidfd, int guest_fd) {
    int fd = (int)syscall(SYS_pidfd_getfd, pidfd, guest_fd, 0);
    return fd < 0 ? -errno : fd;
}

/* Older kernels have pidfds only for a process's first thread. */
static int copy_from_process(const struct call *call, int guest_fd) {
    struct caller_status status;
    int error = call_read_status(call, &status);
    AUTO_CLOSE int pidfd = error ? error : open_pidfd(call, status.process, 0);
    return pidfd < 0 ? pidfd : copy_from(pidfd, guest_fd);
}

int call_copy_descriptor(const struct call *call, int guest_fd) {
    struct known_thread *thread = &threads[call->thread % THREAD_SLOTS];
    int fd = thread->id == call->thread ? copy_from(thread->pidfd, guest_fd) : -ESRCH;
    if (fd != -ESRCH) {
        return fd;
    }
    int pidfd = open_pidfd(call, call->thread, PIDFD_OF_THREAD);
    if (pidfd == -EINVAL) {
        pidfd = open_pidfd(call, call->thread, 0);
    }
    if (pidfd < 0) {
        return copy_from_process(call, guest_fd);
    }
    if (thread->id) {
        close(thread->pidfd);
    }
    *thread = (struct known_thread){call->thread, pidfd};
    return copy_from(pidfd, guest_fd);
}

int call_replace_descriptor(const struct call *call, int guest_fd, int fd, bool closes_on_exec) {
    struct seccomp_notif_addfd request = {
        .id = call->id,
        .flags = SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (uint32_t)fd,
        .newfd = (uint32_t)guest_fd,
        .newfd_flags = closes_on_exec ? O_CLOEXEC : 0,
    };
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request) < 0 ? -errno : 0;
}

int call_read(const struct call *call, uint64_t guest_pointer, void *bytes, size_t size) {
    struct iovec own = {bytes, size};
    struct iovec guest = {(void *)guest_pointer, size};
    if (size > 0 && process_vm_readv(call->thread, &own, 1, &guest, 1, 0) != (ssize_t)size) {
        return -EFAULT;
    }
    return call_is_waiting(call) ? 0 : -ESRCH;
}

static const char *path_of(char path[PATH_SIZE], const struct call *call, const char *name) {
    (void)snprintf(path, PATH_SIZE, "%d/%s", call->thread, name);
    return path;
}

int call_open(const struct call *call, const char *name, int flags) {
    char path[PATH_SIZE];
    int fd = openat(processes, path_of(path, call, name), flags);
    return fd < 0 ? -errno : fd;
}

int call_look_at(const struct call *call, const char *name, struct stat *status) {
    char path[PATH_SIZE];
    return syscall(SYS_newfstatat, processes, path_of(path, call, name), status, 0) < 0 ? -errno
                                                                                        : 0;
}

/* A line that does not fit comes in pieces. Only a list of groups can be that long. */
int call_read_lines(const struct call *call, const char *name,
                    void (*take)(const char *line, void *context), void *context) {
    AUTO_CLOSE int fd = call_open(call, name, O_RDONLY);
    if (fd < 0) {
        return fd;
    }
    char text[LINES_SIZE + 1];
    for (size_t kept = 0;;) {
        ssize_t size = read(fd, text + kept, LINES_SIZE - kept);
        if (size <= 0) {
            return size < 0 ? -errno : 0;
        }
        text[kept + (size_t)size] = '\0';
        char *line = text;
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            take(line, context);
        }
        kept = strlen(line) % LINES_SIZE;
        memmove(text, line, kept);
    }
}

/* What follows the key, or NULL if the line has another. */
static const char *value_of(const char *line, const char *key) {
    return strncmp(line, key, strlen(key)) == 0 ? line + strlen(key) : NULL;
}

/* Of the four IDs that is the one for files, and of the PIDs the innermost. */
static unsigned long last_number(const char *line) {
    const char *tab = strrchr(line, '\t');
    return tab ? strtoul(tab + 1, NULL, 10) : 0;
}

static void take_groups(const char *text, struct caller_status *status) {
    for (char *end; status->group_count < MAX_CALLER_GROUPS; text = end) {
        gid_t group = (gid_t)strtoul(text, &end, 10);
        if (end == text) {
            return;
        }
        status->groups[status->group_count++] = group;
    }
}

static void take_status_line(const char *line, void *context) {
    struct caller_status *status = context;
    const struct {
        const char *key;
        uint64_t *mask;
    } masks[] = {{"CapEff:", &status->capabilities},
                 {"SigPnd:", &status->own_signals},
                 {"ShdPnd:", &status->shared_signals},
                 {"SigBlk:", &status->blocked_signals}};
    for (size_t i = 0; i < sizeof masks / sizeof *masks; i++) {
        const char *digits = value_of(line, masks[i].key);
        if (digits) {
            *masks[i].mask = strtoull(digits, NULL, 16);
        }
    }
    const char *name = value_of(line, "Name:\t");
    const char *groups = value_of(line, "Groups:");
    const char *umask = value_of(line, "Umask:");
    if (name) {
        (void)snprintf(status->name, sizeof status->name, "%.15s", name);
    } else if (groups) {
        take_groups(groups, status);
    } else if (umask) {
        status->umask = (mode_t)strtoul(umask, NULL, 8);
    } else if (value_of(line, "Tgid:")) {
        status->process = (pid_t)last_number(line);
    } else if (value_of(line, "NStgid:")) {
        status->own_pid = (pid_t)last_number(line);
    } else if (value_of(line, "FDSize:")) {
        status->descriptor_room = (int)last_number(line);
    } else if (value_of(line, "Uid:")) {
        status->uid = (uid_t)last_number(line);
    } else if (value_of(line, "Gid:")) {
        status->gid = (gid_t)last_number(line);
    }
}

int call_read_status(const struct call *call, struct caller_status *status) {
    *status = (struct caller_status){0};
    int error = call_read_lines(call, "status", take_status_line, status);
    return error || call_is_waiting(call) ? error : -ESRCH;
}

struct request_header call_describe(const struct call *call) {
    struct request_header header = {.syscall = (uint32_t)call->guest.nr};
    struct caller_status status;
    if (call_read_status(call, &status) == 0) {
        header.pid = (uint32_t)status.own_pid;
        memcpy(header.name, status.name, sizeof header.name);
    }
    return header;
}

/* An answer reaches only a caller that still waits, so the ID needs no further check. */
bool call_is_alone(const struct call *call) {
    struct stat tasks;
    return call_look_at(call, "task", &tasks) == 0 && tasks.st_nlink == 3; /* ".", ".." and it */
}
