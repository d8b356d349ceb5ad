#include "fs/proc_names.h"

#include "lib/service/service.h"

#include <stdlib.h>
#include <string.h>

/* The directories on the way to these are the kernel's. */
static const struct named_entry system_files[] = {
    {"/cpuinfo", ENTRY_CPU_INFO, 0},
    {"/meminfo", ENTRY_MEMORY_INFO, 0},
    {"/stat", ENTRY_CPU_TIMES, 0},
    {"/mounts", ENTRY_MOUNTS, 0},
    {"/cgroups", ENTRY_BY_RUNTIME, DEVICE_CONTROLLERS},
    {"/diskstats", ENTRY_BY_RUNTIME, DEVICE_EMPTY_TEXT},
    {"/filesystems", ENTRY_BY_RUNTIME, DEVICE_FILE_SYSTEMS},
    {"/partitions", ENTRY_BY_RUNTIME, DEVICE_PARTITIONS},
    {"/swaps", ENTRY_BY_RUNTIME, DEVICE_SWAPS},
    {"/vmstat", ENTRY_BY_RUNTIME, DEVICE_PAGING},
    {"/sys/fs/file-nr", ENTRY_BY_RUNTIME, DEVICE_FILE_COUNT},
    {"/sys/fs/inotify/max_queued_events", ENTRY_BY_RUNTIME, DEVICE_MOST_EVENTS},
    {"/sys/fs/inotify/max_user_instances", ENTRY_BY_RUNTIME, DEVICE_MOST_WATCHERS},
    {"/sys/fs/pipe-max-size", ENTRY_BY_RUNTIME, DEVICE_LARGEST_PIPE},
    {"/sys/kernel/domainname", ENTRY_BY_RUNTIME, DEVICE_DOMAIN_NAME},
    {"/sys/kernel/hostname", ENTRY_BY_RUNTIME, DEVICE_HOST_NAME},
    {"/sys/kernel/msgmax", ENTRY_BY_RUNTIME, DEVICE_LARGEST_MESSAGE},
    {"/sys/kernel/msgmnb", ENTRY_BY_RUNTIME, DEVICE_QUEUE_CAPACITY},
    {"/sys/kernel/msgmni", ENTRY_BY_RUNTIME, DEVICE_MOST_OBJECTS},
    {"/sys/kernel/random/boot_id", ENTRY_BY_RUNTIME, DEVICE_BOOT_ID},
    {"/sys/kernel/random/entropy_avail", ENTRY_BY_RUNTIME, DEVICE_ENTROPY},
    {"/sys/kernel/random/poolsize", ENTRY_BY_RUNTIME, DEVICE_ENTROPY},
    {"/sys/kernel/sem", ENTRY_BY_RUNTIME, DEVICE_SEMAPHORE_LIMITS},
    {"/sys/kernel/shmall", ENTRY_BY_RUNTIME, DEVICE_MOST_SEGMENT_PAGES},
    {"/sys/kernel/shmmax", ENTRY_BY_RUNTIME, DEVICE_LARGEST_SEGMENT},
    {"/sys/kernel/shmmni", ENTRY_BY_RUNTIME, DEVICE_MOST_OBJECTS},
    {"/sys/kernel/version", ENTRY_BY_RUNTIME, DEVICE_KERNEL_VERSION},
    {"/sys/net/ipv4/ip_local_port_range", ENTRY_BY_RUNTIME, DEVICE_PORT_RANGE},
    {"/sysvipc/msg", ENTRY_BY_RUNTIME, DEVICE_QUEUE_TABLE},
    {"/sysvipc/sem", ENTRY_BY_RUNTIME, DEVICE_SEMAPHORE_TABLE},
    {"/sysvipc/shm", ENTRY_BY_RUNTIME, DEVICE_SEGMENT_TABLE},
    {"/loadavg", ENTRY_REAL, 0},
    {"/uptime", ENTRY_REAL, 0},
    {"/version", ENTRY_REAL, 0},
    {"/sys/fs/file-max", ENTRY_REAL, 0},
    {"/sys/fs/nr_open", ENTRY_REAL, 0},
    {"/sys/kernel/cap_last_cap", ENTRY_REAL, 0},
    {"/sys/kernel/ngroups_max", ENTRY_REAL, 0},
    {"/sys/kernel/osrelease", ENTRY_REAL, 0},
    {"/sys/kernel/ostype", ENTRY_REAL, 0},
    {"/sys/kernel/pid_max", ENTRY_REAL, 0},
    {"/sys/kernel/random/uuid", ENTRY_REAL, 0},
    {"/sys/kernel/threads-max", ENTRY_REAL, 0},
    {"/sys/net/core/somaxconn", ENTRY_REAL, 0},
    {"/sys/vm/max_map_count", ENTRY_REAL, 0},
    {"/sys/vm/mmap_min_addr", ENTRY_REAL, 0},
    {"/sys/vm/overcommit_memory", ENTRY_REAL, 0},
    {0},
};

static const struct named_entry process_files[] = {
    {"/cgroup", ENTRY_BY_RUNTIME, DEVICE_CGROUP},
    {"/cmdline", ENTRY_REAL, 0},
    {"/comm", ENTRY_NAME, DEVICE_THREAD_NAME},
    {"/fd", ENTRY_FD_DIRECTORY, 0},
    {"/fdinfo", ENTRY_FD_INFO_DIRECTORY, 0},
    {"/io", ENTRY_BY_RUNTIME, DEVICE_PROCESS_IO},
    {"/limits", ENTRY_REAL, 0},
    {"/mountinfo", ENTRY_MOUNT_INFO, 0},
    {"/mounts", ENTRY_MOUNTS, 0},
    {"/oom_score", ENTRY_REAL, 0},
    {"/oom_score_adj", ENTRY_BY_RUNTIME, DEVICE_OOM_ADJUSTMENT},
    {"/schedstat", ENTRY_REAL, 0},
    {"/stat", ENTRY_STAT, 0},
    {"/statm", ENTRY_REAL, 0},
    {"/status", ENTRY_STATUS, 0},
    {0},
};

/*
 * The kernel's process 1 is core or the host's init, so nothing here may be of a kind that reaches
 * the kernel. As on Linux, the insides of init are closed to the other processes.
 */
static const struct named_entry init_files[] = {
    {"/task", ENTRY_DIRECTORY, 0}, /* Its one thread has only the rest. */
    {"/cgroup", ENTRY_BY_RUNTIME, DEVICE_CGROUP},
    {"/cmdline", ENTRY_BY_RUNTIME, DEVICE_INIT_COMMAND},
    {"/comm", ENTRY_BY_RUNTIME, DEVICE_INIT_NAME},
    {"/cwd", ENTRY_CLOSED_LINK, 0},
    {"/environ", ENTRY_CLOSED_FILE, 0},
    {"/exe", ENTRY_CLOSED_LINK, 0},
    {"/fd", ENTRY_CLOSED_DIRECTORY, 0},
    {"/io", ENTRY_CLOSED_FILE, 0},
    {"/maps", ENTRY_CLOSED_FILE, 0},
    {"/mountinfo", ENTRY_MOUNT_INFO, 0},
    {"/mounts", ENTRY_MOUNTS, 0},
    {"/net", ENTRY_DIRECTORY, 0},
    {"/root", ENTRY_ROOT_LINK, 0},
    {"/smaps", ENTRY_CLOSED_FILE, 0},
    {"/smaps_rollup", ENTRY_CLOSED_FILE, 0},
    {"/stat", ENTRY_BY_RUNTIME, DEVICE_INIT_STAT},
    {"/statm", ENTRY_BY_RUNTIME, DEVICE_INIT_MEMORY},
    {"/status", ENTRY_BY_RUNTIME, DEVICE_INIT_STATUS},
    {0},
};

static const struct named_entry init_threads[] = {{"/1", ENTRY_DIRECTORY, 0}, {0}};

static const struct named_entry net_files[] = {
    {"/dev", ENTRY_BY_RUNTIME, DEVICE_INTERFACES},
    {"/if_inet6", ENTRY_BY_RUNTIME, DEVICE_IPV6_ADDRESSES},
    {"/route", ENTRY_BY_RUNTIME, DEVICE_ROUTES},
    {"/tcp", ENTRY_BY_RUNTIME, DEVICE_TCP_TABLE},
    {"/tcp6", ENTRY_BY_RUNTIME, DEVICE_TCP6_TABLE},
    {"/udp", ENTRY_BY_RUNTIME, DEVICE_UDP_TABLE},
    {"/udp6", ENTRY_BY_RUNTIME, DEVICE_UDP6_TABLE},
    {"/unix", ENTRY_BY_RUNTIME, DEVICE_UNIX_TABLE},
    {0},
};

static const struct entry absent = {.kind = ENTRY_ABSENT};

/* These two step over "/name" or "/123" at the front of the path, if it is there. */
static bool take_name(const char **path, const char *name) {
    size_t length = strlen(name);
    if (strncmp(*path, name, length) != 0 || ((*path)[length] != '/' && (*path)[length])) {
        return false;
    }
    *path += length;
    return true;
}

static bool take_number(const char **path, uint32_t *number) {
    size_t digits = **path ? strspn(*path + 1, "0123456789") : 0;
    if (digits == 0 || digits > 9 || (digits > 1 && (*path)[1] == '0') ||
        ((*path)[1 + digits] != '/' && (*path)[1 + digits])) {
        return false;
    }
    *number = (uint32_t)strtoul(*path + 1, NULL, 10);
    *path += 1 + digits;
    return true;
}

static struct entry look_up(const struct named_entry *list, const char *path) {
    for (; list->path; list++) {
        if (strcmp(list->path, path) == 0) {
            return (struct entry){.kind = list->kind, .text = list->text};
        }
    }
    return absent;
}

static struct entry link_entry(enum entry_kind kind, uint32_t table_index, const char *beyond) {
    return (struct entry){.kind = kind, .table_index = table_index, .beyond = beyond};
}

static struct entry directory_of(const struct named_entry *children) {
    return (struct entry){.kind = ENTRY_DIRECTORY, .children = children};
}

static struct entry classify_in_net(const char *path) {
    return *path ? look_up(net_files, path) : directory_of(net_files);
}

static struct entry classify_in_init(const char *path) {
    const struct named_entry *files = init_files;
    if (take_name(&path, "/task")) {
        if (!take_name(&path, "/1")) {
            return *path ? absent : directory_of(init_threads);
        }
        files++;
    }
    if (take_name(&path, "/net")) {
        return classify_in_net(path);
    }
    if (take_name(&path, "/root")) {
        return link_entry(ENTRY_ROOT_LINK, 0, path);
    }
    return *path ? look_up(files, path) : directory_of(files);
}

static struct entry classify_guarded(const char *path) {
    enum process_file file = 0;
    while (file < PROCESS_FILE_COUNT && strcmp(path + 1, process_file_names[file]) != 0) {
        file++;
    }
    /* Under kvm the sum would say where the monitor is. */
    if (file == PROCESS_FILE_COUNT ||
        (file == PROCESS_SMAPS_ROLLUP && plan->engine == ENGINE_KVM)) {
        return absent;
    }
    bool has_paths = file == PROCESS_MAPS || file == PROCESS_SMAPS;
    return (struct entry){.kind = has_paths ? ENTRY_MAPPINGS : ENTRY_GUARDED, .file = file};
}

static struct entry classify_descriptor(const char *path) {
    bool is_link = take_name(&path, "/fd");
    uint32_t fd;
    if ((!is_link && !take_name(&path, "/fdinfo")) || !take_number(&path, &fd) ||
        fd >= MAX_DESCRIPTORS) {
        return absent;
    }
    if (is_link) {
        return link_entry(ENTRY_FILE_LINK, ANCHOR_COUNT + fd, path);
    }
    return (struct entry){.kind = *path ? ENTRY_ABSENT : ENTRY_BY_RUNTIME,
                          .text = DEVICE_DESCRIPTOR_INFO,
                          .table_index = ANCHOR_COUNT + fd};
}

static struct entry classify_in_thread(const char *path) {
    if (!*path) {
        return (struct entry){.kind = ENTRY_REAL};
    }
    if (take_name(&path, "/net")) {
        return classify_in_net(path);
    }
    if (take_name(&path, "/exe")) {
        return link_entry(ENTRY_FILE_LINK, ANCHOR_PROGRAM, path);
    }
    if (take_name(&path, "/cwd")) {
        return link_entry(ENTRY_FILE_LINK, ANCHOR_CWD, path);
    }
    if (take_name(&path, "/root")) {
        return link_entry(ENTRY_ROOT_LINK, 0, path);
    }
    struct entry entry = look_up(process_files, path);
    if (entry.kind == ENTRY_ABSENT) {
        entry = classify_guarded(path);
    }
    return entry.kind == ENTRY_ABSENT ? classify_descriptor(path) : entry;
}

static struct entry classify_in_process(const char *path, uint32_t pid) {
    uint32_t thread = pid;
    bool is_in_task = pid != INIT_PID && take_name(&path, "/task");
    if (is_in_task && *path && !take_number(&path, &thread)) {
        return absent;
    }
    struct entry entry = pid == INIT_PID ? classify_in_init(path) : classify_in_thread(path);
    if (is_in_task && entry.text == DEVICE_PROCESS_IO) {
        entry.text = DEVICE_THREAD_IO;
    }
    if (!is_in_task && !*path) {
        entry.text = DEVICE_PROCESS_DIRECTORY;
    }
    entry.pid = pid;
    entry.thread = thread;
    return entry;
}

static bool leads_to_system_file(const char *path) {
    size_t length = strlen(path);
    for (const struct named_entry *file = system_files; file->path; file++) {
        if (strncmp(file->path, path, length) == 0 && file->path[length] == '/') {
            return true;
        }
    }
    return false;
}

struct entry proc_classify(const char *path) {
    uint32_t pid;
    if (take_name(&path, "/self")) {
        return link_entry(ENTRY_SELF_LINK, 0, path);
    }
    if (take_name(&path, "/thread-self")) {
        return link_entry(ENTRY_THREAD_LINK, 0, path);
    }
    if (take_name(&path, "/net")) {
        return classify_in_net(path);
    }
    if (take_number(&path, &pid)) {
        return pid ? classify_in_process(path, pid) : absent;
    }
    if (leads_to_system_file(path)) {
        return (struct entry){.kind = ENTRY_REAL};
    }
    return look_up(system_files, path);
}

bool proc_names_process(const char *path, uint32_t *pid) {
    return take_number(&path, pid);
}
