/* liteshield/compiler/programs.py makes the same choice, for a bundle. */
#include "launcher/programs.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"

#include <errno.h>
#include <fcntl.h>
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

/*
 * Whoever owns a user namespace may trace a program that was executed in it, unless that program is
 * unreadable and belongs to someone outside. So under --host-user, the services run from such
 * copies of root's, and the host user's other processes cannot reach what root has given them.
 */
static int copy_unreadable(int program) {
    int copy = (int)must(memfd_create("liteshield-service", MFD_CLOEXEC), "copy a service");
    while (must(sendfile(copy, program, NULL, INT_MAX), "copy a service") > 0) {
    }
    must(fchmod(copy, S_IXUSR | S_IXGRP | S_IXOTH), "copy a service");
    return copy;
}

/* As in a bundle that was compiled for a host user, which so spares each start the copies. */
static bool is_unreadable(int program) {
    struct stat status;
    must(fstat(program, &status), "look at a service");
    return status.st_uid != plan->host_user.uid && !(status.st_mode & (S_IRGRP | S_IROTH));
}

static int open_program(int own_directory, const char *path) {
    bool must_hide = host_user_is_another() && geteuid() == 0;
    int fd = openat(own_directory, path, (must_hide ? O_RDONLY : O_PATH) | O_CLOEXEC);
    if (fd < 0) {
        fail("copy the whole bundle, or install LiteShield again",
             "cannot open %s beside the launcher: %s", path, strerror(errno));
    }
    if (!must_hide || is_unreadable(fd)) {
        return fd;
    }
    AUTO_CLOSE int original = fd;
    return copy_unreadable(original);
}

static int open_net_with_stack(int own_directory) {
    static const char path[] = "programs/net-stack-service";
    if (faccessat(own_directory, path, F_OK, 0) < 0 && errno == ENOENT) {
        fail(
            "unpack lwIP 2.1's source at /usr/local/src/lwip (on Debian, scripts/setup-lwip does), "
            "and install LiteShield again",
            "network.mode is stack (%s), but this LiteShield was built without lwIP",
            plan->network_origin);
    }
    return open_program(own_directory, path);
}

void programs_open(struct sandbox *sandbox, int own_directory) {
    int *fds = sandbox->program_fds;
    if (plan->engine == ENGINE_HOST) {
        fds[ROLE_BROKER] = open_program(own_directory, "programs/host-broker");
        return;
    }
    bool stores = plan_has_mount(plan, MOUNT_EXT2) || plan_has_mount(plan, MOUNT_PLUGIN);
    fds[ROLE_CORE] = open_program(own_directory, "programs/core-service");
    fds[ROLE_FS] =
        open_program(own_directory, stores ? "programs/fs-stored-service" : "programs/fs-service");
    if (plan_uses_stack(plan)) {
        fds[ROLE_NET] = open_net_with_stack(own_directory);
    } else if (plan_needs_net(plan)) {
        fds[ROLE_NET] = open_program(own_directory, "programs/net-service");
    }
    if (plan_needs_nat(plan)) {
        fds[ROLE_NAT] = open_program(own_directory, "programs/nat-service");
    }
}

void programs_execute(const struct sandbox *sandbox, struct handover handover) {
    handover.files = sandbox->files;
    char number[16];
    (void)snprintf(number, sizeof number, "%d", handover_give(&handover));
    const char *arguments[] = {process_names[handover.role], number, NULL};
    keep_capabilities_across_exec();
    syscall(SYS_execveat, sandbox->program_fds[handover.role], "", arguments, (char *[]){NULL},
            AT_EMPTY_PATH);
    fail("the programs beside the launcher must be executable by the user who runs the sandbox",
         "cannot start the %s: %s", role_titles[handover.role], strerror(errno));
}

void programs_execute_volume_checker(int own_directory, char **arguments) {
    static const char path[] = "programs/volume-checker";
    int fd = (int)must(openat(own_directory, path, O_PATH | O_CLOEXEC), "open the volume checker");
    syscall(SYS_execveat, fd, "", arguments, environ, AT_EMPTY_PATH);
    fail(NULL, "cannot start the volume checker: %s", strerror(errno));
}
