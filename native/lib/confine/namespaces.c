#include "lib/confine/namespaces.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/obstacles.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ID_MAP_SIZE = 4096
};

pid_t try_fork_into_namespaces(unsigned long namespaces) {
    return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, 0);
}

pid_t fork_into_namespaces(unsigned long namespaces) {
    return (pid_t)must_be_permitted(try_fork_into_namespaces(namespaces),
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

static bool map_own_id(pid_t child, const char *name, unsigned id) {
    char map[64];
    (void)snprintf(map, sizeof map, "%u %u 1\n", id, id);
    return write_process_file(child, name, map);
}

bool map_identity(pid_t child) {
    bool is_root = geteuid() == 0;
    bool has_users =
        (is_root && map_all_ids(child, "uid_map")) || map_own_id(child, "uid_map", geteuid());
    if (!has_users) {
        return false;
    }
    return (is_root && map_all_ids(child, "gid_map")) ||
           (write_process_file(child, "setgroups", "deny") &&
            map_own_id(child, "gid_map", getegid()));
}

void enter_owner_of(int namespace) {
    AUTO_CLOSE int owner =
        (int)must(ioctl(namespace, NS_GET_USERNS), "find the workload's user namespace");
    must(setns(owner, CLONE_NEWUSER), "enter the workload's user namespace");
}
