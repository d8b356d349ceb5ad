#include "lib/confine/namespaces.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/obstacles.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ID_MAP_SIZE = 4096
};

pid_t fork_into_namespaces(unsigned long namespaces) {
    return (pid_t)must_be_permitted(syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, 0),
                                    "create the sandbox's namespaces");
}

bool write_process_file(pid_t pid, const char *name, const char *text) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

bool map_all_ids(pid_t child, const char *name) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/%s", name);
    FILE *own_map = fopen(path, "re");
    if (!own_map) {
        return false;
    }
    char map[ID_MAP_SIZE] = "";
    size_t used = 0;
    char first[16];
    char count[16];
    while (used < sizeof map - 64 && fscanf(own_map, "%15s %*s %15s", first, count) == 2) {
        used += (size_t)snprintf(map + used, sizeof map - used, "%s %s %s\n", first, first, count);
    }
    (void)fclose(own_map);
    return write_process_file(child, name, map);
}

static void map_own_id(pid_t child, const char *name, unsigned id) {
    char map[64];
    (void)snprintf(map, sizeof map, "%u %u 1\n", id, id);
    bool is_mapped = write_process_file(child, name, map);
    if (!is_mapped && errno == EPERM && geteuid() == 0 && !prctl(PR_CAPBSET_READ, CAP_SETFCAP)) {
        fail("start it as an ordinary user, or give root CAP_SETFCAP, as with --cap-add SETFCAP",
             "cannot map root into the sandbox: %s", strerror(EPERM));
    }
    must_be_permitted(is_mapped ? 0 : -1, "map the user into the sandbox");
}

void map_identity(pid_t child) {
    bool root = geteuid() == 0;
    must_be_permitted(write_process_file(child, "setgroups", "deny") ? 0 : -1,
                      "map the user into the sandbox");
    if (!root || !map_all_ids(child, "uid_map")) {
        map_own_id(child, "uid_map", geteuid());
    }
    if (!root || !map_all_ids(child, "gid_map")) {
        map_own_id(child, "gid_map", getegid());
    }
}

void enter_owner_of(int namespace) {
    AUTO_CLOSE int owner =
        (int)must(ioctl(namespace, NS_GET_USERNS), "find the workload's user namespace");
    must(setns(owner, CLONE_NEWUSER), "enter the workload's user namespace");
}
