/*
 * /proc: an allow list over the procfs of the guest's PID namespace, or else over the host's. Only
 * the guest's processes show, without the housekeeper. The links that name a process's files are
 * made up here, from the guest's own tables, because the kernel's would name the runtime's
 * descriptors. Process 1 is made up entirely.
 */
#include "fs/backend.h"
#include "fs/file_finder.h"
#include "fs/owners.h"
#include "fs/proc_names.h"
#include "fs/proc_text.h"
#include "ipc/areas.h"
#include "lib/confine/guest_user.h"
#include "lib/confine/layers.h"
#include "lib/service/service.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

enum {
    DOT_COUNT = 2
};

/* Whether the path lies in the directory of a process that the guest is not to see. */
static bool is_of_stranger(const char *path) {
    uint32_t pid;
    if (!proc_names_process(path, &pid) || pid == INIT_PID) {
        return false;
    }
    return pid == (uint32_t)shared->housekeeper_pid ||
           (!layers.has_namespaces && !finder_knows(pid));
}

static uint32_t description_at(uint32_t pid, uint32_t table_index) {
    int slot = process_find(pid);
    return slot < 0
               ? 0
               : atomic_load(&descriptor_table_of(slot)->entries[table_index]) & ENTRY_DESCRIPTION;
}

static bool is_made_up(const struct entry *entry) {
    return entry->kind >= ENTRY_MOUNTS;
}

static bool is_closed(const struct entry *entry) {
    return entry->kind >= ENTRY_CLOSED_FILE && entry->kind <= ENTRY_CLOSED_LINK;
}

static bool lists_descriptors(const struct entry *entry) {
    return entry->kind == ENTRY_FD_DIRECTORY || entry->kind == ENTRY_FD_INFO_DIRECTORY;
}

static bool is_setting(const struct entry *entry) {
    return entry->text == DEVICE_THREAD_NAME || entry->text == DEVICE_OOM_ADJUSTMENT;
}

static int find(const struct place *place, struct entry *entry) {
    *entry = proc_classify(place->path + place->mount_length);
    bool needs_caller = entry->kind >= ENTRY_SELF_LINK;
    if (entry->kind == ENTRY_ABSENT || (needs_caller && !place->call) ||
        is_of_stranger(place->path + place->mount_length)) {
        return -ENOENT;
    }
    bool needs_description =
        entry->kind == ENTRY_FILE_LINK || entry->text == DEVICE_DESCRIPTOR_INFO;
    if (needs_description && !description_at(entry->pid, entry->table_index)) {
        return -ENOENT;
    }
    return entry->beyond && *entry->beyond ? -ELOOP : 0;
}

static mode_t made_up_mode(const struct entry *entry) {
    switch (entry->kind) {
    case ENTRY_DIRECTORY:
        return S_IFDIR | 0555;
    case ENTRY_CLOSED_DIRECTORY:
        return S_IFDIR | 0500;
    case ENTRY_CLOSED_FILE:
        return S_IFREG | 0400;
    default:
        if (entry->kind >= ENTRY_CLOSED_LINK) {
            return S_IFLNK | 0777;
        }
        return S_IFREG | (is_setting(entry) ? 0644 : 0444);
    }
}

static int stat_kernels(const struct place *place, struct file_status *status) {
    int error = host_backend.stat(place, status);
    if (!error && guest_host_id && status->uid == guest_host_id) {
        status->uid = own_uid;
        status->gid = own_gid;
    }
    return error;
}

/* A made-up entry of a process is there for as long as the kernel has that thread's directory. */
static int look_at_thread(const struct place *place, const struct entry *entry,
                          struct file_status *status) {
    struct place directory = {.mount = place->mount};
    directory.length = (size_t)snprintf(directory.path, sizeof directory.path, "/%u/task/%u",
                                        entry->pid, entry->thread);
    return stat_kernels(&directory, status);
}

static int proc_stat(const struct place *place, struct file_status *status) {
    struct entry entry;
    int error = find(place, &entry);
    if (error || !is_made_up(&entry)) {
        return error ? error : stat_kernels(place, status);
    }
    if (entry.kind == ENTRY_BY_RUNTIME && entry.pid > INIT_PID) {
        error = look_at_thread(place, &entry, status);
    }
    *status = (struct file_status){
        .inode =
            (uint64_t)entry.thread << 32 | entry.table_index << 12 | entry.text << 5 | entry.kind,
        .uid = is_setting(&entry) ? own_uid : 0,
        .gid = is_setting(&entry) ? own_gid : 0,
        .size = entry.beyond ? 64 : 0,
        .mode = made_up_mode(&entry),
        .links = 1,
        .block_size = 1024,
    };
    return error;
}

/* A process's entries belong to its user. */
static void proc_name_owner(const struct place *place, struct file_status *status) {
    const char *path = place->path + place->mount_length;
    uint32_t pid;
    int slot = identities_vary(&plan->identities) && proc_names_process(path, &pid)
                   ? process_find(pid)
                   : -1;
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
    case ENTRY_CLOSED_LINK:
        return -EACCES;
    default:
        return -EINVAL;
    }
}

static int proc_access(const struct place *place, int mode) {
    struct entry entry = proc_classify(place->path + place->mount_length);
    if (is_closed(&entry)) {
        return -EACCES;
    }
    if (is_made_up(&entry) || is_setting(&entry)) {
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
    struct entry entry = proc_classify(place->path + place->mount_length);
    if (is_closed(&entry) && !(flags & O_PATH)) {
        return -EACCES;
    }
    handle->variant = entry.kind;
    handle->reply.device = entry.text;
    handle->reply.subject = (struct proc_subject){entry.pid, entry.thread, entry.table_index};
    if (is_made_up(&entry) || lists_descriptors(&entry)) {
        return 0;
    }
    /* The runtime takes what is written to a setting, and the kernel's file is only ever read. */
    int error =
        open_kernels(place, &entry, flags & ~(O_ACCMODE | O_TRUNC | O_APPEND), mode, handle);
    /* Since the path was looked at, its ID may have gone to another process. */
    if (!error && is_of_stranger(place->path + place->mount_length)) {
        host_backend.close(handle);
        handle->fd = -1;
        return -ENOENT;
    }
    return error;
}

static bool proc_is_written_in_guest(const struct place *place) {
    struct entry entry = proc_classify(place->path + place->mount_length);
    return is_setting(&entry);
}

static void proc_close(struct handle *handle) {
    proc_text_forget(handle);
    host_backend.close(handle);
}

static bool shows(const struct listing *listing, const char *name) {
    char path[PATH_MAX + NAME_MAX + 1];
    (void)snprintf(path, sizeof path, "%s/%s", listing->path_in_mount, name);
    return name[0] == '.' || (proc_classify(path).kind != ENTRY_ABSENT && !is_of_stranger(path));
}

static bool list_dots(uint64_t *position, struct listing *listing) {
    for (; *position < DOT_COUNT; ++*position) {
        if (!listing_add(listing, *position ? ".." : ".", 1, DT_DIR, (int64_t)*position + 1)) {
            return false;
        }
    }
    return true;
}

static void list_descriptors(const struct entry *directory, uint64_t position,
                             struct listing *listing) {
    if (!list_dots(&position, listing)) {
        return;
    }
    uint8_t type = directory->kind == ENTRY_FD_DIRECTORY ? DT_LNK : DT_REG;
    int slot = process_find(directory->pid);
    uint32_t extent = slot < 0 ? 0 : atomic_load(&descriptor_table_of(slot)->extent);
    for (uint64_t fd = position - DOT_COUNT; fd < extent && fd < MAX_DESCRIPTORS; fd++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%u", (unsigned)fd);
        if (atomic_load(&descriptor_table_of(slot)->entries[ANCHOR_COUNT + fd]) &&
            !listing_add(listing, name, fd + 2, type, (int64_t)fd + 3)) {
            return;
        }
    }
}

static void list_children(const struct named_entry *children, uint64_t position,
                          struct listing *listing) {
    if (!list_dots(&position, listing)) {
        return;
    }
    for (uint64_t i = 0; children[i].path; i++) {
        uint8_t type = IFTODT(made_up_mode(&(struct entry){.kind = children[i].kind}));
        if (i + DOT_COUNT >= position &&
            !listing_add(listing, children[i].path + 1, 1, type, (int64_t)i + DOT_COUNT + 1)) {
            return;
        }
    }
}

static int proc_list(struct handle *handle, int64_t position, struct listing *listing) {
    struct entry entry = proc_classify(listing->path_in_mount);
    if (lists_descriptors(&entry)) {
        list_descriptors(&entry, (uint64_t)position, listing);
        return 0;
    }
    if (entry.kind == ENTRY_DIRECTORY) {
        list_children(entry.children, (uint64_t)position, listing);
        return 0;
    }
    listing->shows = shows;
    return host_backend.list(handle, position, listing);
}

static long proc_read(struct handle *handle, void *bytes, size_t size, int64_t offset) {
    switch (handle->variant) {
    case ENTRY_REAL:
    case ENTRY_GUARDED:
        return host_backend.read(handle, bytes, size, offset);
    case ENTRY_MOUNTS:
        return mount_list_read(MOUNT_LIST_BRIEF, bytes, size, offset);
    case ENTRY_MOUNT_INFO:
        return mount_list_read(MOUNT_LIST_FULL, bytes, size, offset);
    case ENTRY_BY_RUNTIME:
        return -EINVAL; /* The runtime does not ask. */
    default:
        return proc_text_read(handle, (struct span){bytes, size}, offset);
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
    .is_written_in_guest = proc_is_written_in_guest,
};
