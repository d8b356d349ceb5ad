#include "launcher/programs.h"

#include "launcher/host_user.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/confine/obstacles.h"
#include "lib/confine/privileges.h"
#include "lib/service/standard_error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *const role_titles[ROLE_COUNT] = {
    [ROLE_GUEST] = "workload",      [ROLE_CORE] = "core service",
    [ROLE_FS] = "fs service",       [ROLE_NET] = "net service",
    [ROLE_NAT] = "carrier service", [ROLE_BROKER] = "syscall broker",
    [ROLE_LAUNCHER] = "outer init",
};

/* As each service later names its process. */
static const char *const process_names[ROLE_COUNT] = {
    [ROLE_CORE] = "liteshield-core",  [ROLE_FS] = "liteshield-fs",
    [ROLE_NET] = "liteshield-net",    [ROLE_NAT] = "liteshield-link",
    [ROLE_BROKER] = "liteshield-mon",
};

int programs_copy(int program, mode_t mode) {
    int copy = (int)must(memfd_create("liteshield-service", MFD_CLOEXEC), "copy a program");
    while (must(sendfile(copy, program, NULL, INT_MAX), "copy a program") > 0) {
    }
    must(fchmod(copy, mode), "copy a program");
    return copy;
}

/* As in a bundle that was compiled for a host user, which so spares each start the copies. */
static bool is_unreadable(int program) {
    struct stat status;
    must(fstat(program, &status), "look at a service");
    return status.st_uid != plan->host_user.uid && !(status.st_mode & (S_IRGRP | S_IROTH));
}

/*
 * Whoever owns a user namespace may trace a program that was executed in it, unless that program is
 * unreadable and belongs to someone outside. So under --host-user, the services run from such
 * copies of root's, and the host user's other processes cannot reach what root has given them.
 */
void programs_open(struct sandbox *sandbox, enum process_role role, const char *path) {
    bool must_hide = host_user_is_another() && geteuid() == 0;
    int fd = openat(sandbox->own_directory, path, (must_hide ? O_RDONLY : O_PATH) | O_CLOEXEC);
    if (fd < 0) {
        fail("copy the whole bundle, or install LiteShield again",
             "cannot open %s beside the launcher: %s", path, strerror(errno));
    }
    sandbox->program_fds[role] = fd;
    if (must_hide && !is_unreadable(fd)) {
        sandbox->program_fds[role] = programs_copy(fd, S_IXUSR | S_IXGRP | S_IXOTH);
        close(fd);
    }
}

static _Noreturn void execute(const struct sandbox *sandbox, enum process_role role,
                              int handover_fd) {
    char number[16];
    (void)snprintf(number, sizeof number, "%d", handover_fd);
    const char *arguments[] = {process_names[role], number, NULL};
    syscall(SYS_execveat, sandbox->program_fds[role], "", arguments, (char *[]){NULL},
            AT_EMPTY_PATH);
    fail("the programs beside the launcher must be executable by the user who runs the sandbox",
         "cannot start the %s: %s", role_titles[role], strerror(errno));
}

void programs_execute(const struct sandbox *sandbox, struct handover handover) {
    handover.files = sandbox->files;
    execute(sandbox, handover.role, handover_give(&handover));
}

/* It runs in its parent's memory, so it changes only what the kernel keeps for each process. */
static _Noreturn void become_service(const struct sandbox *sandbox, enum process_role role,
                                     int handover_fd, bool has_own_mounts, pid_t parent) {
    if (!layers.has_namespaces) {
        follow_parent(parent, SIGKILL);
    } else if (has_own_mounts) {
        must_be_permitted(unshare(CLONE_NEWNS), "create the sandbox's namespaces");
    }
    bool passes_streams_on = role == ROLE_CORE || role == ROLE_FS;
    if (!passes_streams_on) {
        standard_error_leave();
    }
    keep_capabilities_across_exec();
    execute(sandbox, role, handover_fd);
}

/* A fork would copy page tables only for the exec to throw them away, which slows each start. */
pid_t programs_start(const struct sandbox *sandbox, struct handover handover, bool has_own_mounts) {
    handover.files = sandbox->files;
    int handover_fd = handover_give(&handover);
    pid_t parent = getpid();
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (pid == 0) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Vfork) */
        become_service(sandbox, handover.role, handover_fd, has_own_mounts, parent);
    }
    must(pid, "start a service");
    close(handover_fd);
    return pid;
}

void programs_execute_volume_checker(int own_directory, char **arguments) {
    static const char path[] = "programs/volume-checker";
    int fd = (int)must(openat(own_directory, path, O_PATH | O_CLOEXEC), "open the volume checker");
    syscall(SYS_execveat, fd, "", arguments, environ, AT_EMPTY_PATH);
    fail(NULL, "cannot start the volume checker: %s", strerror(errno));
}
