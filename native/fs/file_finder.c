#include "fs/file_finder.h"

#include "fs/capabilities.h"
#include "lib/confine/fail.h"
#include "lib/confine/guest_user.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/resolve.h"
#include "lib/service/handover.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum turn {
    TURN_OF_FS,
    TURN_OF_FINDER,
};

enum job {
    JOB_OPEN_FILE,
    JOB_KNOW_PROCESS,
    JOB_OPEN_PROCESS_FILE,
    JOB_READ_STAT,
};

enum {
    STAT_SIZE = 2048,
    PASSED_FLAGS = O_ACCMODE | O_PATH | O_TRUNC | O_APPEND | O_SYNC | O_DIRECT | O_NOATIME,
};

/* All that the two share. Storing the turn publishes the other fields. */
static struct channel {
    _Atomic uint32_t turn;
    _Atomic uint32_t job;
    _Atomic uint32_t subject; /* a mount's index, a process's ID or a descriptor */
    _Atomic uint32_t detail;  /* flags of open, or a process's file */
    _Atomic int result;
    char stat[STAT_SIZE];
} * channel;

const char *const process_file_names[PROCESS_FILE_COUNT] = {
    [PROCESS_MAPS] = "maps",
    [PROCESS_SMAPS] = "smaps",
    [PROCESS_SMAPS_ROLLUP] = "smaps_rollup",
    [PROCESS_ENVIRONMENT] = "environ",
};

static struct file_identity guests_program;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for fs's threads */

static void pass_turn(enum turn turn) {
    atomic_store(&channel->turn, turn);
    syscall(SYS_futex, &channel->turn, FUTEX_WAKE, 1);
}

static void await_turn(enum turn turn) {
    for (uint32_t seen; (seen = atomic_load(&channel->turn)) != turn;) {
        syscall(SYS_futex, &channel->turn, FUTEX_WAIT, seen, NULL);
    }
}

/*
 * ---- In the finder, which does not trust fs ----
 *
 * Fs could put another file at the number of any descriptor, so every path here is a whole one.
 */

static bool is_regular(int directory, const char *path) {
    struct statx status;
    return statx(directory, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE,
                 &status) == 0 &&
           S_ISREG(status.stx_mode);
}

static bool would_write(int flags) {
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

/* A directory's descriptor would lead fs back to the folder, so the type is checked first too. */
static int open_file(char *const *paths, uint32_t index, int flags) {
    const char *path = paths && index < plan->mount_count ? paths[index] : NULL;
    if (!path || !is_regular(AT_FDCWD, path)) {
        return -ENOENT;
    }
    if (would_write(flags) && !plan->mounts[index].writable) {
        return -EROFS;
    }
    int fd = open_without_links(path, flags & O_PATH ? O_PATH : flags | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        return errno == ELOOP ? -ENOENT : -errno;
    }
    if (!is_regular(fd, "")) {
        close(fd);
        return -ENOENT;
    }
    return fd;
}

/*
 * Linux lets us follow this link only into our own PID namespace or Landlock domain. Of the
 * processes there, the guest's run the runtime, and one that has ended has no program any more.
 */
static bool is_guest(uint32_t id) {
    char path[64];
    struct statx host;
    (void)snprintf(path, sizeof path, "/proc/%u/exe", id);
    if (statx(AT_FDCWD, path, 0, STATX_INO, &host) < 0) {
        return errno == ENOENT;
    }
    struct file_status program = file_status_from_statx(&host);
    return same_file(file_identity_of(&program), guests_program);
}

static int open_process_file(uint32_t id, uint32_t file) {
    if (file >= PROCESS_FILE_COUNT || !is_guest(id)) {
        return -ENOENT;
    }
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%u/%s", id, process_file_names[file]);
    int fd = open_without_links(path, O_RDONLY);
    return fd < 0 ? -errno : fd;
}

static int do_job(char *const *paths) {
    uint32_t subject = atomic_load(&channel->subject);
    uint32_t detail = atomic_load(&channel->detail);
    switch (atomic_load(&channel->job)) {
    case JOB_OPEN_FILE:
        return open_file(paths, subject, (int)detail & PASSED_FLAGS);
    case JOB_KNOW_PROCESS:
        return is_guest(subject);
    case JOB_OPEN_PROCESS_FILE:
        return open_process_file(subject, detail);
    default: {
        ssize_t size = pread((int)subject, channel->stat, sizeof channel->stat, 0);
        return size < 0 ? -errno : (int)size;
    }
    }
}

/* It is a copy of one thread of fs, so it must not allocate: another may have held the heap. */
static _Noreturn void serve(char *const *paths, pid_t outer_init) {
    handover_forget_views();
    guest_user_assume_for_files();
    /* It now acts on files as the guest's user, and still has to open those of root's. */
    uint64_t reach = guest_host_id ? held_capabilities() & 1U << CAP_DAC_OVERRIDE : 0;
    drop_capabilities(capabilities_needed() | reach);
    become_private_process("liteshield-find");
    follow_parent(outer_init, SIGKILL);
    install_filter(&plan->filters[ROLE_FS]);
    for (;;) {
        await_turn(TURN_OF_FINDER);
        atomic_store(&channel->result, do_job(paths));
        pass_turn(TURN_OF_FS);
    }
}

/* ---- In fs ---- */

void finder_prepare(struct file_identity program) {
    guests_program = program;
}

void finder_start(char *const *paths) {
    if (!paths && !plan_has_mount(plan, MOUNT_PROC)) {
        return;
    }
    channel =
        mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(channel == MAP_FAILED ? -1 : 0, "start the file finder");
    /* As the outer init's child, it takes the sandbox with it if it fails. */
    pid_t outer_init = getppid();
    pid_t pid =
        (pid_t)must(try_fork_into_namespaces(CLONE_FILES | CLONE_PARENT), "start the file finder");
    if (pid == 0) {
        serve(paths, outer_init);
    }
    outcome->file_finder_pid = pid;
}

static int ask_with_lock(enum job job, uint32_t subject, uint32_t detail) {
    atomic_store(&channel->job, job);
    atomic_store(&channel->subject, subject);
    atomic_store(&channel->detail, detail);
    pass_turn(TURN_OF_FINDER);
    await_turn(TURN_OF_FS);
    return atomic_load(&channel->result);
}

static int ask(enum job job, uint32_t subject, uint32_t detail) {
    pthread_mutex_lock(&lock);
    int result = ask_with_lock(job, subject, detail);
    pthread_mutex_unlock(&lock);
    return result;
}

int finder_open(size_t mount_index, int flags) {
    return ask(JOB_OPEN_FILE, (uint32_t)mount_index, (uint32_t)flags);
}

bool finder_knows(uint32_t id) {
    return channel && ask(JOB_KNOW_PROCESS, id, 0) == 1;
}

int finder_open_process_file(uint32_t id, enum process_file file) {
    return ask(JOB_OPEN_PROCESS_FILE, id, file);
}

long finder_read_stat(int fd, struct span into) {
    pthread_mutex_lock(&lock);
    long size = ask_with_lock(JOB_READ_STAT, (uint32_t)fd, 0);
    if (size >= 0) {
        size = read_text((struct span){channel->stat, (size_t)size}, into.bytes, into.size, 0);
    }
    pthread_mutex_unlock(&lock);
    return size;
}
