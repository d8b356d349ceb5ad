#include "fs/file_finder.h"

#include "fs/capabilities.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/resolve.h"
#include "lib/service/handover.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum turn {
    TURN_OF_FS,
    TURN_OF_FINDER,
};

/* All that the two share. Storing the turn publishes the other fields. */
static struct channel {
    _Atomic uint32_t turn;
    _Atomic size_t mount_index;
    _Atomic int result;
} * channel;

static void pass_turn(enum turn turn) {
    atomic_store(&channel->turn, turn);
    syscall(SYS_futex, &channel->turn, FUTEX_WAKE, 1);
}

static void await_turn(enum turn turn) {
    for (uint32_t seen; (seen = atomic_load(&channel->turn)) != turn;) {
        syscall(SYS_futex, &channel->turn, FUTEX_WAIT, seen, NULL);
    }
}

/* ---- In the finder, which does not trust fs ---- */

static bool is_regular(int directory, const char *path) {
    struct statx status;
    return statx(directory, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE,
                 &status) == 0 &&
           S_ISREG(status.stx_mode);
}

/* A directory's descriptor would lead fs back to the folder, so the type is checked first too. */
static int find(const char *path) {
    if (!path || !is_regular(AT_FDCWD, path)) {
        return -ENOENT;
    }
    int fd = open_without_links(path, O_PATH);
    if (fd < 0) {
        return errno == ELOOP ? -ENOENT : -errno;
    }
    if (!is_regular(fd, "")) {
        close(fd);
        return -ENOENT;
    }
    return fd;
}

/* It is a copy of one thread of fs, so it must not allocate: another may have held the heap. */
static _Noreturn void serve(char *const *paths) {
    handover_forget_views();
    become_private_process("liteshield-find");
    capabilities_drop();
    install_filter(&plan->filters[ROLE_FS]);
    for (;;) {
        await_turn(TURN_OF_FINDER);
        size_t index = atomic_load(&channel->mount_index);
        atomic_store(&channel->result, find(index < plan->mount_count ? paths[index] : NULL));
        pass_turn(TURN_OF_FS);
    }
}

/* ---- In fs ---- */

void finder_start(char *const *paths) {
    channel =
        mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(channel == MAP_FAILED ? -1 : 0, "start the file finder");
    /* As the outer init's child, it takes the sandbox with it if it fails. */
    pid_t pid = fork_into_namespaces(CLONE_FILES | CLONE_PARENT);
    if (pid == 0) {
        serve(paths);
    }
    outcome->file_finder_pid = pid;
}

int finder_ask(size_t mount_index) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    atomic_store(&channel->mount_index, mount_index);
    pass_turn(TURN_OF_FINDER);
    await_turn(TURN_OF_FS);
    int result = atomic_load(&channel->result);
    pthread_mutex_unlock(&lock);
    return result;
}
