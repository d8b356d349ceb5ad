#include "lib/confine/landlock.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ACCESS_OF_ONE_FILE = ACCESS_EXECUTE | ACCESS_WRITE_FILE | ACCESS_UNIX_SOCKETS
};

long landlock_find_abi(void) {
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return abi < ABI_NEEDED ? 0 : abi;
}

static struct landlock_limits known_to_kernel(struct landlock_limits limits) {
    if (layers.landlock_abi < ABI_WITH_UNIX_SOCKETS) {
        limits.files &= ~(uint64_t)ACCESS_UNIX_SOCKETS;
    }
    if (layers.landlock_abi < ABI_WITH_SCOPES) {
        limits.scopes = 0;
    }
    if (layers.landlock_abi < ABI_WITH_TCP) {
        limits.network = 0;
    }
    if (layers.landlock_abi < ABI_WITH_TRUNCATE) {
        limits.files &= ~(uint64_t)ACCESS_TRUNCATE;
    }
    return limits;
}

struct ruleset landlock_create(struct landlock_limits limits) {
    if (layers.landlock_abi < ABI_NEEDED) {
        return (struct ruleset){.fd = -1};
    }
    limits = known_to_kernel(limits);
    int fd = (int)must(syscall(SYS_landlock_create_ruleset, &limits, sizeof limits, 0),
                       "create a Landlock ruleset");
    return (struct ruleset){fd, limits.files};
}

void landlock_grant(struct ruleset ruleset, int fd, uint64_t access) {
    if (ruleset.fd < 0) {
        return;
    }
    struct stat status;
    must(fstat(fd, &status), "add a Landlock rule");
    struct landlock_path_beneath_attr rule = {.allowed_access = access & ruleset.files,
                                              .parent_fd = fd};
    if (!S_ISDIR(status.st_mode)) {
        rule.allowed_access &= ACCESS_OF_ONE_FILE;
    }
    /* Pipes, sockets and memfds are outside every file system, and so outside Landlock. */
    if (rule.allowed_access &&
        syscall(SYS_landlock_add_rule, ruleset.fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0 &&
        errno != EBADFD) {
        must(-1, "add a Landlock rule");
    }
}

void landlock_grant_stream(struct ruleset ruleset, int fd) {
    int mode = (int)must(fcntl(fd, F_GETFL), "look at a standard stream") & O_ACCMODE;
    uint64_t reading = mode == O_WRONLY ? 0 : ACCESS_EXECUTE;
    uint64_t writing = mode == O_RDONLY ? 0 : ACCESS_WRITE_FILE;
    landlock_grant(ruleset, fd, reading | writing);
}

void landlock_enforce(struct ruleset ruleset) {
    if (ruleset.fd >= 0) {
        must(syscall(SYS_landlock_restrict_self, ruleset.fd, 0), "enforce a Landlock ruleset");
    }
}

void landlock_enclose_descendants(void) {
    /* Before Linux 6.14, a ruleset that is silent about moves between folders forbids them. */
    struct ruleset ruleset = landlock_create((struct landlock_limits){
        .files = LANDLOCK_ACCESS_FS_REFER, .scopes = SCOPE_SIGNALS | SCOPE_ABSTRACT_SOCKETS});
    AUTO_CLOSE int root = (int)must(open("/", O_PATH), "add a Landlock rule");
    landlock_grant(ruleset, root, LANDLOCK_ACCESS_FS_REFER);
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    landlock_enforce(ruleset);
    close(ruleset.fd);
    if (layers.landlock_abi < ABI_WITH_SCOPES || kill(getppid(), 0) == 0) {
        fail(NULL, "Landlock does not keep signals inside the sandbox");
    }
}
