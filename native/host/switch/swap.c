/*
 * Replaces one socket with another throughout the caller's process: under every descriptor
 * that has it, and in every epoll set. What is read here decides nothing about access.
 */
#include "host/switch/hand_in.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_FOUND = 1024,
    LONGEST_GAP = 64, /* between open descriptors, before we ask how far they can go */
    NAME_SIZE = 32,
};

struct numbers {
    int list[MAX_FOUND];
    size_t count;
};

struct survey {
    struct numbers aliases;
    struct numbers sets;
};

static pid_t own_pid;

static int compare(pid_t first, pid_t second, int type, unsigned long one, unsigned long other) {
    long order = syscall(SYS_kcmp, first, second, type, one, other);
    return order < 0 ? -errno : (int)order;
}

/* -EINVAL if it is no epoll set, and -ENOENT if it has nothing under the number. */
static int look_up(pid_t thread, int set, int number, int any_open_fd) {
    struct kcmp_epoll_slot slot = {.efd = (uint32_t)set, .tfd = (uint32_t)number};
    return compare(thread, thread, KCMP_EPOLL_TFD, (unsigned)any_open_fd, (unsigned long)&slot);
}

bool swap_set_has(int set, int number) {
    return look_up(own_pid, set, number, set) >= 0;
}

void swap_setup(void) {
    own_pid = getpid();
    if (compare(own_pid, own_pid, KCMP_VM, 0, 0) < 0) {
        fail("use network mode proxy, or a kernel with CONFIG_KCMP",
             "cannot compare descriptors, which switching sockets takes: %s", strerror(errno));
    }
}

static int add(struct numbers *numbers, int number) {
    if (numbers->count == MAX_FOUND) {
        return -ENOBUFS;
    }
    numbers->list[numbers->count++] = number;
    return 0;
}

/* Returns whether the descriptor is open, or -errno. */
static int classify(const struct call *call, int old, int guest_fd, struct survey *survey) {
    int order = compare(own_pid, call->thread, KCMP_FILE, (unsigned)old, (unsigned)guest_fd);
    if (order < 0) {
        return order == -EBADF ? 0 : order;
    }
    int error = 0;
    if (order == 0) {
        error = add(&survey->aliases, guest_fd);
    } else {
        int entry = look_up(call->thread, guest_fd, call_descriptor(call), guest_fd);
        error = entry >= 0 || entry == -ENOENT ? add(&survey->sets, guest_fd) : 0;
    }
    return error ? error : 1;
}

static int descriptor_room(const struct call *call) {
    struct caller_status status;
    return call_read_status(call, &status) ? 0 : status.descriptor_room;
}

/* Asking about each number is several times quicker than listing the directory. */
static int take_survey(const struct call *call, int old, struct survey *survey) {
    struct stat directory = {0};
    call_look_at(call, "fd", &directory);
    /* Since Linux 6.2 its size is the number of open descriptors. */
    long unseen = directory.st_size ? directory.st_size : INT32_MAX;
    int room = INT32_MAX;
    survey->aliases.count = 0;
    survey->sets.count = 0;
    for (int guest_fd = 0, gap = 0; guest_fd < room; guest_fd++) {
        int is_open = classify(call, old, guest_fd, survey);
        if (is_open < 0) {
            return is_open;
        }
        if (is_open) {
            unseen--;
            gap = 0;
        } else {
            gap++;
        }
        if (gap > 0 && unseen <= 0 && guest_fd > call_descriptor(call)) {
            break;
        }
        if (gap == LONGEST_GAP && room == INT32_MAX) {
            room = descriptor_room(call);
        }
    }
    return survey->aliases.count ? 0 : -EBADF;
}

static const char *information_on(char name[NAME_SIZE], int guest_fd) {
    (void)snprintf(name, NAME_SIZE, "fdinfo/%d", guest_fd);
    return name;
}

/* The number after the key, or 0. */
static uint64_t field_of(const char *line, const char *key, int base) {
    const char *found = strstr(line, key);
    return found ? strtoull(found + strlen(key), NULL, base) : 0;
}

static int replace(const struct call *call, int guest_fd, int fresh) {
    char name[NAME_SIZE];
    char text[128] = "";
    AUTO_CLOSE int fd = call_open(call, information_on(name, guest_fd), O_RDONLY);
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0) {
        return fd < 0 ? fd : -errno;
    }
    return call_replace_descriptor(call, guest_fd, fresh, field_of(text, "flags:", 8) & O_CLOEXEC);
}

/*
 * An epoll set knows a socket by the number that it was added under, so the socket borrows that
 * number here. Our other threads use no descriptors meanwhile.
 */
static int control_as(int number, int set, int operation, int socket, struct epoll_event *event) {
    if (socket == number) {
        return epoll_ctl(set, operation, number, event) < 0 ? -errno : 0;
    }
    AUTO_CLOSE int displaced = fcntl(number, F_DUPFD, 0);
    if ((displaced < 0 && errno != EBADF) || dup3(socket, number, 0) < 0) {
        return -errno;
    }
    int moved_set = set == number ? displaced : set;
    int result = epoll_ctl(moved_set, operation, number, event) < 0 ? -errno : 0;
    must(displaced < 0 ? close(number) : dup3(displaced, number, 0), "restore a descriptor");
    return result;
}

struct move {
    int set;
    int old;
    int fresh;
    ino_t inode;
    int error;
};

static void move_registration(const char *line, void *context) {
    struct move *move = context;
    if (strncmp(line, "tfd:", 4) != 0 || field_of(line, "ino:", 16) != move->inode) {
        return;
    }
    int number = (int)field_of(line, "tfd:", 10);
    struct epoll_event event = {.events = (uint32_t)field_of(line, "events:", 16),
                                .data.u64 = field_of(line, "data:", 16)};
    /* This fails for a file of another file system that has the same inode number. */
    if (control_as(number, move->set, EPOLL_CTL_DEL, move->old, &event) == 0) {
        int error = control_as(number, move->set, EPOLL_CTL_ADD, move->fresh, &event);
        move->error = error ? error : move->error;
    }
}

static bool watches_any(const struct call *call, int guest_set, const struct numbers *aliases) {
    for (size_t i = 0; i < aliases->count; i++) {
        if (look_up(call->thread, guest_set, aliases->list[i], guest_set) >= 0) {
            return true;
        }
    }
    return false;
}

static int move_registrations(const struct call *call, int guest_set, int old, int fresh) {
    struct stat status;
    AUTO_CLOSE int set = call_copy_descriptor(call, guest_set);
    if (set < 0 || syscall(SYS_newfstatat, old, "", &status, AT_EMPTY_PATH) < 0) {
        return set == -EBADF ? 0 : -ENOBUFS;
    }
    char name[NAME_SIZE];
    struct move move = {set, old, fresh, status.st_ino, 0};
    int error = call_read_lines(call, information_on(name, guest_set), move_registration, &move);
    return error ? error : move.error;
}

/* Signals for an owner that we set are sent with our rights, so it must be the caller itself. */
static bool is_caller(const struct call *call, const struct f_owner_ex *owner) {
    struct caller_status status;
    return owner->pid && call_read_status(call, &status) == 0 &&
           (owner->pid == call->thread || owner->pid == status.process);
}

static void copy_flags(const struct call *call, int old, int fresh) {
    int flags = fcntl(old, F_GETFL);
    struct f_owner_ex owner = {0};
    if (fcntl(old, F_GETOWN_EX, &owner) == 0 && owner.type != F_OWNER_PGRP &&
        is_caller(call, &owner)) {
        fcntl(fresh, F_SETOWN_EX, &owner);
        fcntl(fresh, F_SETSIG, fcntl(old, F_GETSIG));
    }
    if ((flags & ~O_ACCMODE) != O_NONBLOCK) {
        fcntl(fresh, F_SETFL, flags);
    }
}

/* Descriptors come first, so that whoever an epoll set wakes finds the new socket. */
int swap_socket(const struct call *call, int old, int fresh) {
    struct survey survey;
    int error = take_survey(call, old, &survey);
    copy_flags(call, old, fresh);
    for (size_t i = 0; !error && i < survey.aliases.count; i++) {
        error = replace(call, survey.aliases.list[i], fresh);
    }
    for (size_t i = 0; !error && i < survey.sets.count; i++) {
        if (watches_any(call, survey.sets.list[i], &survey.aliases)) {
            error = move_registrations(call, survey.sets.list[i], old, fresh);
        }
    }
    return error;
}
