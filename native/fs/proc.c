/*
 * /proc: an allow list over the procfs of the guest's PID namespace, or else over the host's. Only
 * the guest's processes show, without the housekeeper. The links that name a process's files are
 * made up here, from the guest's own tables, because the kernel's would name the runtime's
 * descriptors.
 */
#include "fs/backend.h"
#include "fs/file_finder.h"
#include "fs/owners.h"
#include "fs/proc_text.h"
#include "ipc/areas.h"
#include "lib/confine/guest_user.h"
#include "lib/confine/layers.h"
#include "lib/service/service.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Directories on the way to a listed file are allowed too. */
static const char *const system_files[] = {
    "/cpuinfo",
    "/filesystems",
    "/loadavg",
    "/meminfo",
    "/stat",
    "/uptime",
    "/version",
    "/sys/fs/file-max",
    "/sys/fs/nr_open",
    "/sys/kernel/cap_last_cap",
    "/sys/kernel/hostname",
    "/sys/kernel/ngroups_max",
    "/sys/kernel/osrelease",
    "/sys/kernel/ostype",
    "/sys/kernel/pid_max",
    "/sys/kernel/random/uuid",
    "/sys/kernel/threads-max",
    "/sys/net/core/somaxconn",
    "/sys/vm/max_map_count",
    "/sys/vm/mmap_min_addr",
    "/sys/vm/overcommit_memory",
    NULL,
};

static const char *const process_files[] = {
    "/cmdline", "/comm", "/limits", "/oom_score", "/oom_score_adj", "/schedstat", "/statm", NULL,
};

static const struct net_name {
    const char *name;
    enum device table; /* of sockets, if it is one */
} net_names[] = {
    {.name = "."},
    {.name = ".."},
    {.name = "if_inet6"},
    {"tcp", DEVICE_TCP_TABLE},
    {"tcp6", DEVICE_TCP6_TABLE},
    {"udp", DEVICE_UDP_TABLE},
    {"udp6", DEVICE_UDP6_TABLE},
    {"unix", DEVICE_UNIX_TABLE},
};

enum {
    NET_NAME_COUNT = sizeof net_names / sizeof *net_names
};

enum entry_kind {
    ENTRY_ABSENT,
    ENTRY_REAL,
    ENTRY_GUARDED,  /* Linux opens it only for one who may trace the process. */
    ENTRY_MAPPINGS, /* So it does these. */
    ENTRY_STATUS,
    ENTRY_STAT,
    ENTRY_FD_DIRECTORY,
    ENTRY_MOUNTS,
    ENTRY_MOUNT_INFO,
    ENTRY_HOST_NAME,
    ENTRY_NET_DIRECTORY,
    ENTRY_IPV6_ADDRESSES,
    ENTRY_SOCKET_TABLE,
    ENTRY_SELF_LINK,
    ENTRY_THREAD_LINK,
    ENTRY_ROOT_LINK,
    ENTRY_FILE_LINK,
};

struct entry {
    enum entry_kind kind;
    uint32_t pid;
    uint32_t table_index; /* of a file link in the descriptor table, or in net_names */
    const char *beyond;   /* what follows a link in the path */
    uint32_t thread;      /* These two are for a guarded file or mappings. */
    enum process_file file;
};

static bool is_listed(const char *const *list, const char *path) {
    size_t length = strlen(path);
    for (; *list; list++) {
        if (strncmp(*list, path, length) == 0 && ((*list)[length] == '/' || !(*list)[length])) {
            return true;
        }
    }
    return false;
}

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

static struct entry link_entry(enum entry_kind kind, uint32_t pid, uint32_t table_index,
                               const char *beyond) {
    return (struct entry){.kind = kind, .pid = pid, .table_index = table_index, .beyond = beyond};
}

static struct entry classify_in_net(const char *path) {
    if (!*path) {
        return (struct entry){.kind = ENTRY_NET_DIRECTORY};
    }
    if (strcmp(path, "/if_inet6") == 0) {
        return (struct entry){.kind = ENTRY_IPV6_ADDRESSES};
    }
    for (uint32_t i = 0; i < NET_NAME_COUNT; i++) {
        if (net_names[i].table && strcmp(path + 1, net_names[i].name) == 0) {
            return (struct entry){.kind = ENTRY_SOCKET_TABLE, .table_index = i};
        }
    }
    return (struct entry){.kind = ENTRY_ABSENT};
}

static struct entry classify_guarded(const char *path, uint32_t pid, uint32_t thread) {
    enum process_file file = 0;
    while (file < PROCESS_FILE_COUNT &&
           !(*path && strcmp(path + 1, process_file_names[file]) == 0)) {
        file++;
    }
    /* Under kvm the sum would say where the monitor is. */
    if (file == PROCESS_FILE_COUNT ||
        (file == PROCESS_SMAPS_ROLLUP && plan->engine == ENGINE_KVM)) {
        return (struct entry){.kind = ENTRY_ABSENT};
    }
    bool has_paths = file == PROCESS_MAPS || file == PROCESS_SMAPS;
    return (struct entry){.kind = has_paths ? ENTRY_MAPPINGS : ENTRY_GUARDED,
                          .pid = pid,
                          .thread = thread,
                          .file = file};
}

static struct entry classify_in_process(const char *path, uint32_t pid) {
    uint32_t number = pid;
    if (take_name(&path, "/task") && *path && !take_number(&path, &number)) {
        return (struct entry){.kind = ENTRY_ABSENT};
    }
    if (strcmp(path, "/mounts") == 0 || strcmp(path, "/mountinfo") == 0) {
        return (struct entry){.kind =
                                  strcmp(path, "/mounts") == 0 ? ENTRY_MOUNTS : ENTRY_MOUNT_INFO};
    }
    if (take_name(&path, "/net")) {
        return classify_in_net(path);
    }
    struct entry guarded = classify_guarded(path, pid, number);
    if (guarded.kind != ENTRY_ABSENT) {
        return guarded;
    }
    if (strcmp(path, "/status") == 0) {
        return (struct entry){.kind = ENTRY_STATUS, .pid = pid};
    }
    if (strcmp(path, "/stat") == 0) {
        return (struct entry){.kind = ENTRY_STAT, .pid = pid};
    }
    if (take_name(&path, "/exe")) {
        return link_entry(ENTRY_FILE_LINK, pid, ANCHOR_PROGRAM, path);
    }
    if (take_name(&path, "/cwd")) {
        return link_entry(ENTRY_FILE_LINK, pid, ANCHOR_CWD, path);
    }
    if (take_name(&path, "/root")) {
        return link_entry(ENTRY_ROOT_LINK, pid, 0, path);
    }
    if (!take_name(&path, "/fd")) {
        return (struct entry){.kind = is_listed(process_files, path) ? ENTRY_REAL : ENTRY_ABSENT};
    }
    if (!*path) {
        return (struct entry){.kind = ENTRY_FD_DIRECTORY, .pid = pid};
    }
    if (take_number(&path, &number) && number < MAX_DESCRIPTORS) {
        return link_entry(ENTRY_FILE_LINK, pid, ANCHOR_COUNT + number, path);
    }
    return (struct entry){.kind = ENTRY_ABSENT};
}

static struct entry classify(const char *path) {
    uint32_t pid;
    if (take_name(&path, "/self")) {
        return (struct entry){.kind = ENTRY_SELF_LINK, .beyond = path};
    }
    if (take_name(&path, "/thread-self")) {
        return (struct entry){.kind = ENTRY_THREAD_LINK, .beyond = path};
    }
    if (strcmp(path, "/mounts") == 0) {
        return (struct entry){.kind = ENTRY_MOUNTS};
    }
    if (take_name(&path, "/net")) {
        return classify_in_net(path);
    }
    if (strcmp(path, "/sys/kernel/hostname") == 0) {
        return (struct entry){.kind = ENTRY_HOST_NAME};
    }
    if (!take_number(&path, &pid)) {
        return (struct entry){.kind = is_listed(system_files, path) ? ENTRY_REAL : ENTRY_ABSENT};
    }
    return classify_in_process(path, pid);
}

/* Whether the path lies in the directory of a process that the guest is not to see. */
static bool is_of_stranger(const char *path) {
    uint32_t pid;
    if (!take_number(&path, &pid)) {
        return false;
    }
    return pid == INIT_PID || pid == (uint32_t)shared->housekeeper_pid ||
           (!layers.has_namespaces && !finder_knows(pid));
}

static uint32_t description_at(uint32_t pid, uint32_t table_index) {
    int slot = process_find(pid);
    return slot < 0
               ? 0
               : atomic_load(&descriptor_table_at(slot)->entries[table_index]) & ENTRY_DESCRIPTION;
}

static int find(const struct place *place, struct entry *entry) {
    *entry = classify(place->path + place->mount_length);
    bool needs_caller = entry->kind >= ENTRY_SELF_LINK;
    if (entry->kind == ENTRY_ABSENT || (needs_caller && !place->call) ||
        is_of_stranger(place->path + place->mount_length) ||
        (entry->kind == ENTRY_FILE_LINK && !description_at(entry->pid, entry->table_index))) {
        return -ENOENT;
    }
    return entry->beyond && *entry->beyond ? -ELOOP : 0;
}

static bool is_made_up(const struct entry *entry) {
    return entry->kind >= ENTRY_MOUNTS;
}

static mode_t made_up_mode(const struct entry *entry) {
    if (entry->kind == ENTRY_NET_DIRECTORY) {
        return S_IFDIR | 0555;
    }
    return entry->beyond ? S_IFLNK | 0777 : S_IFREG | 0444;
}

static int stat_kernels(const struct place *place, struct file_status *status) {
    int error = host_backend.stat(place, status);
    if (!error && guest_host_id && status->uid == guest_host_id) {
        status->uid = own_uid;
        status->gid = own_gid;
    }
    return error;
}

static int proc_stat(const struct place *place, struct file_status *status) {
    struct entry entry;
    int error = find(place, &entry);
    if (error || !is_made_up(&entry)) {
        return error ? error : stat_kernels(place, status);
    }
    *status = (struct file_status){
        .inode = (uint64_t)entry.pid << 32 | entry.table_index << 4 | entry.kind,
        .size = entry.beyond ? 64 : 0,
        .mode = made_up_mode(&entry),
        .links = 1,
        .block_size = 1024,
    };
    return 0;
}

/* A process's entries belong to its user. */
static void proc_name_owner(const struct place *place, struct file_status *status) {
    const char *path = place->path + place->mount_length;
    uint32_t pid;
    int slot =
        identities_vary(&plan->identities) && take_number(&path, &pid) ? process_find(pid) : -1;
    if (slot >= 0) {
        status->uid = shared->credentials[slot].user.effective;
        status->gid = shared->credentials[slot].group.effective;
    }
}

static long proc_read_link(const struct place *place, char *target, size_t size) {
    struct entry entry;
    int error = find(place, &entry);
    if (error) {
        return error;
    }
    switch (entry.kind) {
    case ENTRY_SELF_LINK:
        return snprintf(target, size, "%u", place->call->guest.pid);
    case ENTRY_THREAD_LINK:
        return snprintf(target, size, "%u/task/%u", place->call->guest.pid, place->call->guest.tid);
    case ENTRY_ROOT_LINK:
        place->call->detail = description_at(entry.pid, ANCHOR_ROOT);
        return place->call->detail ? -FS_REDIRECT : snprintf(target, size, "/");
    case ENTRY_FILE_LINK:
        place->call->detail = description_at(entry.pid, entry.table_index);
        return -FS_REDIRECT;
    default:
        return -EINVAL;
    }
}

static int proc_access(const struct place *place, int mode) {
    struct entry entry = classify(place->path + place->mount_length);
    if (is_made_up(&entry)) {
        return mode & X_OK && S_ISREG(made_up_mode(&entry)) ? -EACCES : 0;
    }
    return host_backend.access(place, mode);
}

static int proc_stat_filesystem(const struct place *place, struct statfs *status) {
    struct place root = {.mount = place->mount};
    return host_backend.stat_filesystem(&root, status);
}

static int open_kernels(const struct place *place, const struct entry *entry, int flags,
                        mode_t mode, struct handle *handle) {
    if (flags & O_PATH || (entry->kind != ENTRY_GUARDED && entry->kind != ENTRY_MAPPINGS)) {
        return host_backend.open(place, flags, mode, handle);
    }
    int fd = finder_open_process_file(entry->thread, entry->file);
    handle->fd = fd < 0 ? -1 : fd;
    handle->flags = O_RDONLY;
    return fd < 0 ? fd : 0;
}

static int proc_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    struct entry entry = classify(place->path + place->mount_length);
    handle->variant = entry.kind;
    handle->subject = entry.pid;
    if (entry.kind == ENTRY_SOCKET_TABLE) {
        handle->reply.device = net_names[entry.table_index].table;
    }
    if (is_made_up(&entry) || entry.kind == ENTRY_FD_DIRECTORY) {
        return 0;
    }
    int error = open_kernels(place, &entry, flags, mode, handle);
    /* Since the path was looked at, its ID may have gone to another process. */
    if (!error && is_of_stranger(place->path + place->mount_length)) {
        host_backend.close(handle);
        handle->fd = -1;
        return -ENOENT;
    }
    return error;
}

static void proc_close(struct handle *handle) {
    proc_text_forget(handle);
    host_backend.close(handle);
}

static bool shows(const struct listing *listing, const char *name) {
    char path[PATH_MAX + NAME_MAX + 1];
    (void)snprintf(path, sizeof path, "%s/%s", listing->path_in_mount, name);
    return name[0] == '.' || (classify(path).kind != ENTRY_ABSENT && !is_of_stranger(path));
}

static void list_descriptors(uint32_t pid, uint64_t position, struct listing *listing) {
    for (; position < 2; position++) {
        if (!listing_add(listing, position ? ".." : ".", 1, DT_DIR, (int64_t)position + 1)) {
            return;
        }
    }
    int slot = process_find(pid);
    uint32_t extent = slot < 0 ? 0 : atomic_load(&descriptor_table_at(slot)->extent);
    for (uint64_t fd = position - 2; fd < extent && fd < MAX_DESCRIPTORS; fd++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%u", (unsigned)fd);
        if (atomic_load(&descriptor_table_at(slot)->entries[ANCHOR_COUNT + fd]) &&
            !listing_add(listing, name, fd + 2, DT_LNK, (int64_t)fd + 3)) {
            return;
        }
    }
}

static void list_net(uint64_t position, struct listing *listing) {
    for (; position < NET_NAME_COUNT; position++) {
        const char *name = net_names[position].name;
        if (!listing_add(listing, name, 1, *name == '.' ? DT_DIR : DT_REG, (int64_t)position + 1)) {
            return;
        }
    }
}

/* Those of runtime/net/interfaces.c. Java uses IPv6 only if this file lists some. */
static long read_ipv6_addresses(void *bytes, size_t size, int64_t offset) {
    static const char lines[] = "00000000000000000000000000000001 01 80 10 80       lo\n"
                                "fe800000000000000000000000000001 02 40 20 80     eth0\n";
    size_t length = shared->boot.has_egress ? strlen(lines) : strcspn(lines, "\n") + 1;
    size_t start = (uint64_t)offset < length ? (size_t)offset : length;
    size = size < length - start ? size : length - start;
    memcpy(bytes, lines + start, size);
    return (long)size;
}

static long read_host_name(void *bytes, size_t size, int64_t offset) {
    char line[MAX_HOSTNAME + 2];
    size_t length = (size_t)snprintf(line, sizeof line, "%s\n", plan->hostname);
    return read_text((struct span){line, length}, bytes, size, offset);
}

static int proc_list(struct handle *handle, int64_t position, struct listing *listing) {
    struct entry entry = classify(listing->path_in_mount);
    if (entry.kind == ENTRY_FD_DIRECTORY) {
        list_descriptors(entry.pid, (uint64_t)position, listing);
        return 0;
    }
    if (entry.kind == ENTRY_NET_DIRECTORY) {
        list_net((uint64_t)position, listing);
        return 0;
    }
    listing->shows = shows;
    return host_backend.list(handle, position, listing);
}

static long proc_read(struct handle *handle, void *bytes, size_t size, int64_t offset) {
    switch (handle->variant) {
    case ENTRY_MOUNTS:
        return mount_list_read(MOUNT_LIST_BRIEF, bytes, size, offset);
    case ENTRY_MOUNT_INFO:
        return mount_list_read(MOUNT_LIST_FULL, bytes, size, offset);
    case ENTRY_HOST_NAME:
        return read_host_name(bytes, size, offset);
    case ENTRY_IPV6_ADDRESSES:
        return read_ipv6_addresses(bytes, size, offset);
    case ENTRY_SOCKET_TABLE:
        return -EINVAL; /* The runtime does not ask. */
    case ENTRY_MAPPINGS:
        return proc_text_read(handle, PROC_TEXT_MAPPINGS, handle->subject,
                              (struct span){bytes, size}, offset);
    case ENTRY_STATUS:
        return proc_text_read(handle, PROC_TEXT_STATUS, handle->subject, (struct span){bytes, size},
                              offset);
    case ENTRY_STAT:
        return proc_text_read(handle, PROC_TEXT_STAT, handle->subject, (struct span){bytes, size},
                              offset);
    default:
        return host_backend.read(handle, bytes, size, offset);
    }
}

const struct backend proc_backend = {
    .stat = proc_stat,
    .read_link = proc_read_link,
    .access = proc_access,
    .stat_filesystem = proc_stat_filesystem,
    .open = proc_open,
    .close = proc_close,
    .list = proc_list,
    .read = proc_read,
    .name_owner = proc_name_owner,
};
