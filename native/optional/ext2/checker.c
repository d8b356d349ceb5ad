/*
 * Runs e2fsck on an untrusted image. It gets namespaces of its own, a root with the host's programs
 * read-only and the image, no capabilities, and a filter without sockets, processes or mounts.
 * Without namespaces, Landlock keeps it to those files.
 */
#include "optional/ext2/image.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/obstacles.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW_IF(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(SECCOMP_RET_ALLOW)
#define ALLOW(call) ALLOW_IF(SYS_##call)
#define REFUSE_UNLESS(value)                                                                       \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(SECCOMP_RET_ERRNO | ENOSYS)

enum {
    E2FSCK_REPAIRED = 1 | 2, /* bits of its exit status */
};

static const char *const system_paths[] = {
    "usr", "bin", "sbin", "lib", "lib64", "etc/ld.so.cache", "dev/null"};

enum {
    SYSTEM_PATH_COUNT = sizeof system_paths / sizeof *system_paths
};

/* liteshield/compiler/recovery.py has the same calls, for `explain`. A test compares the two. */
static void restrict_calls(void) {
    /* clang-format off */
    struct sock_filter program[] = {
        LOAD(arch), REFUSE_UNLESS(AUDIT_ARCH_X86_64),
        LOAD(nr),
        ALLOW(execve), ALLOW(exit_group), ALLOW(arch_prctl), ALLOW(set_tid_address), ALLOW(futex),
        ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect),
        ALLOW(open), ALLOW(openat), ALLOW(close), ALLOW(access), ALLOW(fcntl), ALLOW(lseek),
        ALLOW(stat), ALLOW(fstat), ALLOW(newfstatat), ALLOW(statx),
        ALLOW(read), ALLOW(pread64), ALLOW(write), ALLOW(writev), ALLOW(pwrite64), ALLOW(fsync),
        ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid), ALLOW(getpid),
        ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn),
        ALLOW(uname), ALLOW(sysinfo), ALLOW(getrusage), ALLOW(getrandom), ALLOW(clock_gettime),
        /* It reads the bitmaps with threads. */
        ALLOW(exit), ALLOW(madvise), ALLOW(set_robust_list),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 4),
        LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 0, 1),
        RETURN(SECCOMP_RET_ALLOW), RETURN(SECCOMP_RET_ERRNO | EPERM),
        REFUSE_UNLESS(SYS_ioctl),
        LOAD(args[1]), ALLOW_IF(BLKGETSIZE64), ALLOW_IF(BLKSSZGET), ALLOW_IF(BLKROGET),
        RETURN(SECCOMP_RET_ERRNO | ENOTTY),
    };
    /* clang-format on */
    install_filter(&(struct sock_fprog){sizeof program / sizeof *program, program});
}

/* A descriptor from another mount namespace cannot be bound, so this goes by the path again. */
static int bind_image(const struct image *image) {
    int tree = (int)must(open_tree(AT_FDCWD, image->path, OPEN_TREE_CLONE), "bind a volume");
    struct stat locked;
    struct stat bound;
    if (fstat(image->fd, &locked) < 0 || fstat(tree, &bound) < 0 || locked.st_dev != bound.st_dev ||
        locked.st_ino != bound.st_ino) {
        fail(NULL, "%s was replaced while it was being opened", image->path);
    }
    return tree;
}

static void enter_own_root(const struct image *image, bool writable) {
    make_mounts_private();
    struct root_entry entries[1 + SYSTEM_PATH_COUNT] = {{"volume", bind_image(image)}};
    restrict_mounts(entries[0].tree, writable ? 0 : MOUNT_ATTR_RDONLY);
    must(chdir("/"), "confine e2fsck");
    for (size_t i = 0; i < SYSTEM_PATH_COUNT; i++) {
        int tree = open_tree(AT_FDCWD, system_paths[i], OPEN_TREE_CLONE | AT_RECURSIVE);
        if (tree >= 0) {
            restrict_mounts(tree, MOUNT_ATTR_RDONLY);
        }
        entries[1 + i] = (struct root_entry){system_paths[i], tree};
    }
    enter_root_with(entries, 1 + SYSTEM_PATH_COUNT);
}

static void grant_path(struct ruleset ruleset, const char *path, uint64_t access) {
    AUTO_CLOSE int fd = open(path, O_PATH);
    if (fd >= 0) {
        landlock_grant(ruleset, fd, access);
    }
}

/* The rule is for the file that we have locked, whatever has its name by now. */
static void keep_to_own_files(const struct image *image, bool writable) {
    struct ruleset ruleset = landlock_create((struct landlock_limits){
        .files = ACCESS_FILES, .scopes = SCOPE_SIGNALS | SCOPE_ABSTRACT_SOCKETS});
    must(chdir("/"), "confine e2fsck");
    for (size_t i = 0; i < SYSTEM_PATH_COUNT; i++) {
        grant_path(ruleset, system_paths[i], ACCESS_READ | ACCESS_EXECUTE);
    }
    landlock_grant(ruleset, image->fd, ACCESS_READ | (writable ? ACCESS_WRITE_FILE : 0));
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    landlock_enforce(ruleset);
}

static const char *find_e2fsck(const struct image *image) {
    static const char *const places[] = {"/usr/sbin/e2fsck", "/sbin/e2fsck", "/usr/bin/e2fsck"};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        if (access(places[i], X_OK) == 0) {
            return places[i];
        }
    }
    fail("install e2fsprogs", "cannot check the volume %s: e2fsck is missing", image->path);
}

static _Noreturn void become_e2fsck(const struct image *image, unsigned flags) {
    message_route = NULL; /* It keeps standard error, and loses the report pipe. */
    const char *program = find_e2fsck(image);
    int null = (int)must(open("/dev/null", O_RDWR), "open /dev/null");
    must(dup2(null, STDIN_FILENO), "confine e2fsck");
    if (!(flags & CHECK_PRINTS)) {
        must(dup2(null, STDOUT_FILENO), "confine e2fsck");
    }
    if (layers.has_namespaces) {
        enter_own_root(image, flags & CHECK_REPAIRS);
    } else {
        keep_to_own_files(image, flags & CHECK_REPAIRS);
    }
    const int kept[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, image->fd};
    keep_only_descriptors(kept, sizeof kept / sizeof *kept);
    must(setsid(), "confine e2fsck");
    drop_capabilities(geteuid() == 0 ? held_capabilities() & 1U << CAP_DAC_OVERRIDE : 0);
    must(dup2(STDOUT_FILENO, STDERR_FILENO), "confine e2fsck");
    restrict_calls();
    const char *device = layers.has_namespaces ? "volume" : image->path;
    const char *arguments[] = {"e2fsck", flags & CHECK_REPAIRS ? "-fy" : "-fn", device, NULL};
    const char *environment[] = {"EXT2FS_NO_MTAB_OK=1", NULL};
    execve(program, (char *const *)arguments, (char *const *)environment);
    fail(NULL, "cannot run %s: %s", program, strerror(errno));
}

bool image_check(const struct image *image, unsigned flags) {
    int go[2];
    must(pipe(go), "create a pipe");
    bool maps_user = layers.has_namespaces && flags & CHECK_NEEDS_USER_NAMESPACE;
    unsigned long namespaces =
        layers.has_namespaces ? CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC : 0;
    pid_t child = fork_into_namespaces(namespaces | (maps_user ? CLONE_NEWUSER : 0));
    if (child == 0) {
        char byte;
        close(go[1]);
        must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie e2fsck to its parent");
        if (read(go[0], &byte, 1) != 1) {
            _exit(EXIT_SANDBOX_FAILED);
        }
        become_e2fsck(image, flags);
    }
    if (maps_user) {
        must_map_users(map_identity(child));
    }
    must(write(go[1], "", 1), "start e2fsck");
    close(go[0]);
    close(go[1]);
    int status;
    must(waitpid(child, &status, 0), "wait for e2fsck");
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SANDBOX_FAILED) {
        fail(NULL, "the volume %s was not checked", image->path);
    }
    return WIFEXITED(status) && (WEXITSTATUS(status) & ~E2FSCK_REPAIRED) == 0;
}
