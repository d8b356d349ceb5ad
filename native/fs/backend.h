/*
 * What a file system has to provide to be mounted. Path resolution, read-only checks and messages
 * are done before a backend is called, so it sees only places inside its own mount, with no `..` in
 * them. It must never follow a symbolic link: on meeting one before the last name, return -ELOOP.
 *
 * Functions return a count or 0, or -errno. They are called with the service's lock, which they may
 * give up while they wait: see turns.h. A volume's `write`, `truncate`, `allocate` and `sync` are
 * called without it.
 */
#pragma once

#include "fs/patterns.h"
#include "ipc/channel.h"
#include "ipc/protocol.h"
#include "lib/plan/plan.h"
#include "lib/service/call.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/statfs.h>

struct mount {
    const struct backend *backend;
    const struct plan_mount *spec; /* NULL for a directory that only leads to other mounts */
    int fd; /* its root, if that is a file of the kernel's and it is in the tree; or -1 */
    uint32_t number;
    char staged_name[16];    /* its root in the service's own root directory, if that exists */
    const char *link_target; /* if it is only a link */
    struct volume *volume;   /* the ext2 backend's */
    struct plugin *plugin;   /* the plugin backend's */
    bool writable;
    bool cacheable;  /* neither the sandbox nor, by the policy's word, anyone else changes it */
    bool is_private; /* The guest keeps its files. Here it is empty, or an overlay's lower layer. */
    const char *source;              /* its real path on the host, or NULL */
    const struct progress *progress; /* at its root; NULL if no `hide` pattern can match in it */
    struct mount *cover;             /* for what its own patterns hide, or NULL */
    struct mount *upper;             /* where such an overlay's changes are kept, or NULL */
    bool is_upper;
    bool is_remote; /* Some of its files are served by a process or another machine. */
    bool is_file;   /* Its root is. */
    bool direct;
    bool nameless; /* it is not in the tree, and its files are reached only through handles */
    bool fixes_attributes; /* only the contents of its files can be changed */
};

enum {
    SHORT_PATH_SIZE = 200
};

/* What a handle is. */
struct opened {
    uint8_t kind;
    uint8_t device;
    uint8_t direct; /* fs would hand in a descriptor */
    struct proc_subject subject;
};

/* An open file. */
struct handle {
    const struct mount *mount; /* NULL if the handle is free */
    int fd;                    /* the backend's; -1 if it needs none */
    int flags;
    struct opened reply;
    int64_t list_position;
    int variant; /* This and the next are the backend's. */
    uint32_t subject;
    size_t path_length;
    char short_path[SHORT_PATH_SIZE];
};

/* A resolved path. */
struct place {
    struct call *call; /* NULL during set-up */
    const struct mount *mount;
    size_t mount_length;     /* how much of the path names the mount */
    const struct node *node; /* the mount tree's node at exactly this path, if any */
    /* An open file at or above the place, in the same mount. It stays right through renames. */
    struct handle *start;
    size_t start_length; /* how much of the path names it */
    bool is_in_changes;  /* It is meant in an overlay's upper layer. */
    bool trailing_slash;
    struct covers covers; /* see fs/hidden.h */
    bool found;
    bool is_marked_fifo;
    struct file_status status; /* if found */
    struct identity host_owner;
    size_t length;
    char path[PATH_MAX];      /* absolute, and empty for the root */
    struct progress progress; /* inside the place; set only if its mount has one */
};

struct listing {
    const struct node *node;
    const char *path_in_mount;
    const struct progress *progress; /* of the `hide` patterns, or NULL */
    bool (*shows)(const struct listing *listing, const char *name); /* NULL shows all */
    char *records;
    size_t capacity;
    size_t used;
    bool overflowed;
    int64_t position; /* what follows the last entry */
};

/* Returns false if the entry does not fit. `next` is the position that follows it. */
bool listing_add(struct listing *listing, const char *name, uint64_t inode, uint8_t type,
                 int64_t next);

struct backend {
    int (*stat)(const struct place *place, struct file_status *status);
    long (*read_link)(const struct place *place, char *target, size_t size);
    int (*access)(const struct place *place, int mode);
    int (*stat_filesystem)(const struct place *place, struct statfs *status);
    /* Sets the handle's fd, and may change its reply. */
    int (*open)(const struct place *place, int flags, mode_t mode, struct handle *handle);
    void (*close)(struct handle *handle);
    /* Adds at least one entry, unless the directory ends or the listing overflows. */
    int (*list)(struct handle *handle, int64_t position, struct listing *listing);
    long (*read)(struct handle *handle, void *bytes, size_t size, int64_t offset);
    long (*seek_data)(struct handle *handle, int64_t offset, int whence); /* may be NULL */

    /* May be NULL. Puts in the owner of a file that belongs to one of the guest's own users. */
    void (*name_owner)(const struct place *place, struct file_status *status);

    /* May be NULL. Such a file opens for writing on a read-only mount, and fs never writes it. */
    bool (*is_written_in_guest)(const struct place *place);

    /* For files that are not the host's: a descriptor to map, which the caller closes. */
    int (*lend)(struct handle *handle);

    /* These three may be NULL. The guest asks only for names that start with "user.". */
    long (*get_attribute)(const struct place *place, const char *name, void *value, size_t size);
    long (*list_attributes)(const struct place *place, char *names, size_t size);
    int (*watch)(const struct place *place, int inotify_fd, uint32_t mask);
    bool tells_own_events; /* through own_watches.h, in place of `watch` */

    /* The rest are called for writable mounts only. */
    long (*write)(struct handle *handle, const void *bytes, size_t size, int64_t offset);
    int (*set_append)(struct handle *handle, bool append);
    int (*truncate)(struct handle *handle, int64_t size);
    int (*allocate)(struct handle *handle, int mode, int64_t offset, int64_t size);
    int (*sync)(const struct handle *handle, bool whole_mount);
    int (*make_directory)(const struct place *place, mode_t mode);
    int (*make_node)(const struct place *place, mode_t mode);  /* a file, a FIFO or a socket */
    int (*bind_socket)(const struct place *place, int socket); /* only the host's has it */
    int (*make_symlink)(const struct place *place, const char *target);
    int (*link)(const struct place *existing, const struct place *place);
    int (*remove)(const struct place *place, bool directory);
    int (*rename)(const struct place *from, const struct place *to, unsigned flags);
    int (*change_mode)(const struct place *place, mode_t mode);
    int (*change_owner)(const struct place *place, uid_t user, gid_t group);
    int (*set_times)(const struct place *place, const struct timespec times[2]);
    int (*set_attribute)(const struct place *place, const char *name, const void *value,
                         size_t size, int flags);
    int (*remove_attribute)(const struct place *place, const char *name);
};

/* The kernel's files: host directories, tmpfs and views. */
extern const struct backend host_backend;
extern const struct backend made_up_backend;
extern const struct backend proc_backend;
extern const struct backend hidden_backend;

/* ST_VALID, which the C library's headers lack, with ST_NOSUID and ST_NODEV. */
enum {
    STATFS_FLAGS_OF_ALL_MOUNTS = 0x20 | 0x2 | 0x4
};

enum mount_list_form {
    MOUNT_LIST_BRIEF,
    MOUNT_LIST_FULL,
    MOUNT_LIST_COUNT,
};

/* The first is for set-up, and takes the root of each mount. */
void mount_list_add(const struct place *place);
void mount_list_revise(void); /* after mounts have become read-only or writable */
long mount_list_read(enum mount_list_form form, void *bytes, size_t size, int64_t offset);

static inline bool is_written_in_guest(const struct place *place) {
    const struct backend *backend = place->mount->backend;
    return backend->is_written_in_guest && backend->is_written_in_guest(place);
}

/* pread, from a text in memory. */
long read_text(struct span text, void *bytes, size_t size, int64_t offset);

/* An O_PATH descriptor for the place, which the caller closes. */
int host_pin(const struct place *place);

/* Opens the directory that holds a place, which is not its mount's root. The caller closes it. */
int host_open_parent(const struct place *place, int flags);

/* Whether the place's parent, or the place itself, has the extended attribute. */
bool host_directory_has_attribute(const struct place *place, bool is_itself, const char *name);

/* It asks no server, so it suits a file's identity and type. */
int host_stat_descriptor(int fd, struct file_status *status);

/* inotify_add_watch, for an open host file. */
int host_watch_descriptor(int fd, int inotify_fd, uint32_t mask);

/*
 * An O_PATH descriptor for what `..` is now in an open directory, with its path below the mount's
 * root. It never leaves the mount.
 */
int host_open_dot_dot(const struct handle *directory, char path[PATH_MAX]);

/* The kernel's name for the mount's root, without a final slash. Returns its length. */
long host_find_root(const struct mount *mount, char path[PATH_MAX]);

/* Where an open host file is now, below its mount's root. Returns the length of that path. */
long host_find_path(const struct handle *handle, char path[PATH_MAX]);

/* A new open file description of an open host file. */
int host_reopen(int fd, int flags);
