#include "launcher/hierarchies.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/pinned.h"
#include "lib/mounts/host_mounts.h"
#include "lib/mounts/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Where the processes of a delegated cgroup go, so that it can give controllers to its children. */
#define CALLERS_LEAF "liteshield.callers"

enum {
    FILE_SIZE = 4096,
    EVACUATION_ROUNDS = 8,
};

/* The way back from a cgroup in which the launcher was alone. */
static struct {
    int directory;
    int subtree_control;
    int processes;
    int statistics;
    char controllers[64];
    const struct pinned_call *remove_leaf; /* NULL if there is nothing to undo */
} way_back;

int cgroup_file_write(int directory, const char *name, const char *text) {
    AUTO_CLOSE int fd = openat(directory, name, O_WRONLY);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

static char *read_text(int fd, char text[FILE_SIZE]) {
    ssize_t size = fd < 0 ? 0 : pread(fd, text, FILE_SIZE - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

static char *read_file(int directory, const char *name, char text[FILE_SIZE]) {
    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY);
    return read_text(fd, text);
}

/* Where `word` stands in a list that commas or white space divide, or NULL. */
static const char *find_word(const char *list, const char *word) {
    static const char dividers[] = ", \n";
    while (*list) {
        size_t length = strcspn(list, dividers);
        if (length == strlen(word) && strncmp(list, word, length) == 0) {
            return list;
        }
        list += list[length] ? length + 1 : length;
    }
    return NULL;
}

unsigned long long cgroup_counter_read(int fd, const char *key) {
    char text[FILE_SIZE];
    read_text(fd, text);
    if (!key) {
        return strtoull(text, NULL, 10);
    }
    const char *found = find_word(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* A line is "ID:CONTROLLERS:PATH". That of version 2 names no controller. */
static bool find_own_cgroup(const char *controller, char path[PATH_MAX], bool *is_v2) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file && (errno == EMFILE || errno == ENFILE)) {
        must(-1, "read /proc/self/cgroup");
    }
    char line[PATH_MAX];
    bool found = false;
    while (file && !(found && !*is_v2) && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (!*controllers || find_word(controllers, controller))) {
            (void)snprintf(path, PATH_MAX, "%.*s", (int)strcspn(rest, "\n"), rest);
            *is_v2 = !*controllers;
            found = true;
        }
    }
    if (file) {
        (void)fclose(file);
    }
    return found;
}

/* Whether the mount belongs to the hierarchy, and shows the cgroup `own`. */
static bool locate(const struct host_mount *mount, const char *controller, const char *own,
                   struct hierarchy *found) {
    bool is_hierarchy =
        found->is_v2 ? strcmp(mount->type, "cgroup2") == 0
                     : strcmp(mount->type, "cgroup") == 0 && find_word(mount->options, controller);
    if (!is_hierarchy || !path_is_within(own, mount->root) || strstr(own, "/..")) {
        return false;
    }
    const char *below = strcmp(mount->root, "/") == 0 ? own : own + strlen(mount->root);
    found->mount_length = strlen(mount->point);
    return snprintf(found->directory, PATH_MAX, "%s%s", mount->point,
                    strcmp(below, "/") == 0 ? "" : below) < PATH_MAX &&
           access(found->directory, F_OK) == 0;
}

bool hierarchy_find(const char *controller, struct hierarchy *found) {
    char own[PATH_MAX];
    if (!find_own_cgroup(controller, own, &found->is_v2)) {
        return false;
    }
    FILE *list = host_mounts_open();
    bool is_located = false;
    for (struct host_mount mount; !is_located && host_mounts_next(list, &mount);) {
        is_located = locate(&mount, controller, own, found);
    }
    (void)fclose(list);
    return is_located;
}

/* Returns 0 if the file names each of "+memory +pids", and -EOPNOTSUPP if it lacks one. */
static int check_listed(int directory, const char *name, const char *controllers) {
    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY);
    if (fd < 0) {
        return -errno;
    }
    char listed[FILE_SIZE];
    char wanted[sizeof way_back.controllers];
    read_text(fd, listed);
    (void)snprintf(wanted, sizeof wanted, "%s", controllers);
    for (char *rest = wanted, *word; (word = strsep(&rest, " "));) {
        if (*word && !find_word(listed, word + 1)) {
            return -EOPNOTSUPP;
        }
    }
    return 0;
}

bool hierarchy_offers(const struct hierarchy *hierarchy, const char *controller) {
    char listed[FILE_SIZE];
    AUTO_CLOSE int directory = open(hierarchy->directory, O_PATH | O_DIRECTORY);
    return find_word(read_file(directory, "cgroup.controllers", listed), controller) != NULL;
}

static bool is_alone_in(int directory) {
    char text[FILE_SIZE];
    char *rest;
    return strtol(read_file(directory, "cgroup.procs", text), &rest, 10) == getpid() &&
           strcmp(rest, "\n") == 0;
}

/* systemd marks the cgroup of a unit with Delegate=yes. */
static bool is_marked_delegated(int directory) {
    return fgetxattr(directory, "user.delegate", NULL, 0) > 0 ||
           fgetxattr(directory, "trusted.delegate", NULL, 0) > 0;
}

/* A sandbox beside such a cgroup would escape the limits that somebody has put on its caller. */
static bool has_limits(int directory) {
    static const char *const names[] = {"memory.max", "memory.high", "cpu.max"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        AUTO_CLOSE int fd = openat(directory, names[i], O_RDONLY);
        if (cgroup_counter_read(fd, NULL) > 0) {
            return true;
        }
    }
    return false;
}

static void remember_way_back(int directory, const char *controllers) {
    way_back.directory = dup(directory);
    way_back.subtree_control = openat(directory, "cgroup.subtree_control", O_WRONLY);
    way_back.processes = openat(directory, "cgroup.procs", O_WRONLY);
    way_back.statistics = openat(directory, "cgroup.stat", O_RDONLY);
    (void)snprintf(way_back.controllers, sizeof way_back.controllers, "%s", controllers);
    for (char *sign = way_back.controllers; (sign = strchr(sign, '+'));) {
        *sign = '-';
    }
    way_back.remove_leaf = pin_call((struct pinned_call){
        SYS_unlinkat, {way_back.directory, pin_text(CALLERS_LEAF), AT_REMOVEDIR}});
}

static int evacuate_and_enable(int directory, const char *controllers) {
    if (mkdirat(directory, CALLERS_LEAF, 0755) < 0 && errno != EEXIST) {
        return -errno;
    }
    if (is_alone_in(directory)) {
        remember_way_back(directory, controllers);
    }
    int error = -EBUSY;
    for (int round = 0; round < EVACUATION_ROUNDS && error == -EBUSY; round++) {
        char text[FILE_SIZE];
        char *rest = read_file(directory, "cgroup.procs", text);
        for (char *pid; (pid = strsep(&rest, "\n")) && rest;) {
            /* It may have ended. */
            cgroup_file_write(directory, CALLERS_LEAF "/cgroup.procs", pid);
        }
        error = cgroup_file_write(directory, "cgroup.subtree_control", controllers);
    }
    return error;
}

int hierarchy_enable(struct hierarchy *hierarchy, const char *controllers, bool may_rearrange) {
    char *last_name = strrchr(hierarchy->directory + hierarchy->mount_length, '/');
    bool was_evacuated = last_name && strcmp(last_name + 1, CALLERS_LEAF) == 0;
    if (was_evacuated) {
        *last_name = '\0';
    }
    AUTO_CLOSE int own = open(hierarchy->directory, O_RDONLY | O_DIRECTORY);
    int error = own < 0 ? -errno : check_listed(own, "cgroup.controllers", controllers);
    if (error) {
        return error;
    }
    if (check_listed(own, "cgroup.subtree_control", controllers) == 0) {
        return 0;
    }
    if (!may_rearrange) {
        return -EBUSY;
    }
    bool is_root = faccessat(own, "cgroup.type", F_OK, 0) < 0;
    if (is_root) {
        return cgroup_file_write(own, "cgroup.subtree_control", controllers);
    }
    bool is_ours = was_evacuated || is_marked_delegated(own);
    bool parent_is_writable = last_name && faccessat(own, "../cgroup.procs", W_OK, AT_EACCESS) == 0;
    if (!is_ours && parent_is_writable && !has_limits(own)) {
        *last_name = '\0'; /* It has the controllers enabled, or our own would not list them. */
        return 0;
    }
    bool may_evacuate = is_ours || !parent_is_writable || is_alone_in(own);
    return may_evacuate ? evacuate_and_enable(own, controllers) : -EBUSY;
}

void hierarchy_restore(void) {
    if (way_back.remove_leaf && cgroup_counter_read(way_back.statistics, "nr_descendants") == 1 &&
        write(way_back.subtree_control, way_back.controllers, strlen(way_back.controllers)) > 0 &&
        write(way_back.processes, "0", 1) > 0) {
        pinned_make(way_back.remove_leaf);
    }
}

int *hierarchy_list_descriptors(int *list) {
    const int own[] = {way_back.directory, way_back.subtree_control, way_back.processes,
                       way_back.statistics};
    return way_back.remove_leaf ? mempcpy(list, own, sizeof own) : list;
}
