/*
 * What requests and replies carry besides their numbers, which the catalogue lists.
 *
 * A handle is the index of the guest's open file description, so the guest chooses it, and closing
 * the description is all that it takes to free the handle.
 *
 * A file is named by a base and a path. The base is a handle, or 0 for the root. The path is in the
 * request's buffer, and a second one directly after the first one's NUL. It has a slash before each
 * name, and no `.` or `..`. An empty one is the base itself, and one that ends with a slash must be
 * a directory's. The reply overwrites the paths.
 */
#pragma once

#include "ipc/credentials.h"

#include "ipc/file_status.h"
#include "ipc/mount_tree.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdint.h>

/* A base like 0, but the path is in the upper layer on the host of an overlay that has one. */
enum {
    CHANGES_BASE = -1
};

/* Results beyond every errno. */
enum {
    /* The link names an open file, as in /proc/self/fd. The detail is the description. */
    FS_REDIRECT = 1000,
    /* The path leads through a link, which the reply describes. Nothing was done. */
    FS_LINK = 1001,
};

/* Bits in the detail of a reply to a request with a path. */
enum {
    FS_DETAIL_SECOND_PATH = 1, /* is the one that FS_LINK is about */
    FS_DETAIL_MAY_KEEP = 2,    /* The answer to a look or an open is the same for every user. */
};

/* Flags beside the O_ or AT_ flags of a request, in bits that Linux does not give to programs. */
enum {
    OPEN_FOR_EXECUTION = 0x20, /* the file must be regular and executable */

    FS_WANTS_TICKETS = 1 << 29,
    FS_WANTS_TARGET = 1 << 30,
};

/* See fs/freshness.h. */
struct tickets {
    struct file_identity parent; /* the directory that the first two are about */
    struct ticket directory;
    struct ticket name;
    struct ticket attributes; /* of a directory or a mounted file, where those may be kept */
};

/* The reply of a look, and of any request that gives FS_LINK. */
struct file_reply {
    struct file_status status;
    struct tickets tickets;
    uint32_t tail;          /* how many bytes of the path follow the link, without a last slash */
    uint32_t description;   /* what the link names in place of a target, or 0 */
    uint32_t target_length; /* If both are 0, the link has just been replaced. */
    char target[PATH_MAX];
};

/*
 * Looking ahead. The request has a directory's path and then names in it, each with its NUL. The
 * reply has a status for each at LOOK_AHEAD_OFFSET, which is all zeros if the look would fail. If
 * bytes are wanted, those of each file follow the last status, and one that has none is all zeros.
 */
enum {
    MAX_LOOKED_AHEAD = 256,
    LOOK_AHEAD_OFFSET = 16 * 1024,
};

static inline uint64_t looked_ahead_bytes_offset(uint64_t count) {
    return LOOK_AHEAD_OFFSET + count * sizeof(struct file_status);
}

enum open_kind {
    OPENED_FILE,
    OPENED_DIRECTORY,
    OPENED_PATH,
    OPENED_FIFO, /* The runtime serves its reads and writes. */
};

enum device {
    DEVICE_NULL,
    DEVICE_ZERO,
    DEVICE_FULL,
    DEVICE_RANDOM,
    DEVICE_TERMINAL,        /* the controlling one */
    DEVICE_TERMINAL_MASTER, /* a new pair */
    DEVICE_TERMINAL_SLAVE,

    /* Files of /proc, whose text the runtime writes: see runtime/proc/ */
    DEVICE_EMPTY_TEXT,
    DEVICE_BOOT_ID,
    DEVICE_CONTROLLERS,
    DEVICE_FILE_COUNT,
    DEVICE_FILE_SYSTEMS,
    DEVICE_PAGING,
    DEVICE_PARTITIONS,
    DEVICE_SWAPS,
    DEVICE_HOST_NAME,
    DEVICE_DOMAIN_NAME,
    DEVICE_KERNEL_VERSION,
    DEVICE_ENTROPY,
    DEVICE_LARGEST_PIPE,
    DEVICE_MOST_EVENTS,
    DEVICE_MOST_WATCHERS,
    DEVICE_MOST_OBJECTS,
    DEVICE_LARGEST_SEGMENT,
    DEVICE_MOST_SEGMENT_PAGES,
    DEVICE_LARGEST_MESSAGE,
    DEVICE_QUEUE_CAPACITY,
    DEVICE_SEMAPHORE_LIMITS,
    DEVICE_INIT_COMMAND,
    DEVICE_INIT_MEMORY,
    DEVICE_INIT_NAME,
    DEVICE_INIT_STAT,
    DEVICE_INIT_STATUS,
    DEVICE_CGROUP,
    DEVICE_DESCRIPTOR_INFO,
    DEVICE_OOM_ADJUSTMENT,
    DEVICE_PROCESS_DIRECTORY, /* It has no text, and serves as a pidfd. */
    DEVICE_PROCESS_IO,
    DEVICE_THREAD_IO,
    DEVICE_THREAD_NAME, /* The runtime only takes its writes. */
    DEVICE_INTERFACES,
    DEVICE_IPV6_ADDRESSES,
    DEVICE_PORT_RANGE,
    DEVICE_ROUTES,

    /* Tables, of which those of sockets come last */
    DEVICE_SEGMENT_TABLE,
    DEVICE_SEMAPHORE_TABLE,
    DEVICE_QUEUE_TABLE,
    DEVICE_TCP_TABLE,
    DEVICE_TCP6_TABLE,
    DEVICE_UDP_TABLE,
    DEVICE_UDP6_TABLE,
    DEVICE_UNIX_TABLE,
};

enum {
    DEVTMPFS_MINOR = 5,
    DEVPTS_MINOR = 24,
    TERMINAL_SLAVE_MAJOR = 136,
};

enum {
    MAX_INOTIFY_INSTANCES = 32, /* The host allows a user 128, outside the sandbox too. */
    MAX_INOTIFY_EVENTS = 16384, /* with short names, as is usual on Linux */
};

/* What a file of /proc is about. */
struct proc_subject {
    uint32_t pid;
    uint32_t thread;
    uint32_t table_index; /* of a descriptor */
};

/* A request that creates a file has the umask in its mode, this far up. */
enum {
    UMASK_SHIFT = 16
};

struct open_reply {
    uint8_t kind;
    uint8_t device; /* of a file of /proc */
    uint8_t direct; /* fs would hand in a descriptor */
    uint8_t is_pid_file;
    uint8_t is_inherited;   /* a FIFO that is older than the sandbox */
    uint8_t may_fail_close; /* Writes through fs need fs_flush. */
    bool is_new;
    bool is_listed;      /* The records that follow are all of the directory's. */
    int32_t foreign_pid; /* what that file holds, if it is live in another sandbox; otherwise 0 */
    struct proc_subject subject;
    uint64_t ahead_size; /* how many of its first bytes or records follow, at READ_AHEAD_OFFSET */
    struct identity host_owner; /* as fstat shows it */
    struct file_status status;
};

enum {
    READ_AHEAD_OFFSET = 256,
    READ_AHEAD_SIZE = 64 * 1024,
};

/* How the names of the attributes start that an upper layer has for the overlay's own use. */
#define OVERLAY_ATTRIBUTE_PREFIX "user.overlay."
/* Those among them that mean nothing to Linux: see runtime/tree/private/marks.h. */
#define MARK_PREFIX OVERLAY_ATTRIBUTE_PREFIX "liteshield."

/* How the name of a memfd starts that holds a private file. The file's path follows. */
#define PRIVATE_FILE_PREFIX "private:"

/* In the detail of a listing: nothing follows it. In that of a path: the file has been deleted. */
enum {
    FS_DETAIL_LISTED = 1,
    FS_DETAIL_DELETED = 1,
};

/* A record of getdents64. */
struct directory_record {
    uint64_t inode;
    int64_t next;
    uint16_t length;
    uint8_t type;
    char name[];
};

enum {
    UNSUPPORTED_BUT_OPTIONAL = 0x100 /* beside the remedy, in the detail of REPORT_UNSUPPORTED */
};

enum report_kind {
    REPORT_REFUSED, /* the policy does not allow the syscall; the detail is a condition, or -1 */
    REPORT_UNSUPPORTED, /* the text says what about the syscall is not served, or is empty */
    REPORT_NO_ROUTE,    /* the text is a destination that no rule allows */
    REPORT_NO_NAME,     /* the text is a name that no rule allows */
    REPORT_UNMOUNTED,   /* the text is a path that the program complained about */
    REPORT_NO_USER,     /* the text is an ID that `user` and `users` do not list */
    REPORT_CANNOT_RUN, /* the text is the command and the cause, and the detail an enum missing_part
                        */
    REPORT_LONE_FIFO,  /* the text is a FIFO whose other end is long in coming */
    REPORT_COMMAND_FAILED, /* the detail is the number of a command that a manager has started */
    REPORT_REFUSED_PORT,   /* the detail is a port of the loopback that nothing listens on */
    REPORT_READS_TERMINAL, /* the launcher takes it only when its job is in the foreground */
    /* The rest come from the services alone. For a path, the detail is the open flags, or -1. */
    REPORT_PROBED, /* in an audit: any lookup of a path that is not mounted */
    REPORT_READ_ONLY,
    REPORT_READ_ONLY_NAME, /* it would change the directory, not the file */
    REPORT_HIDDEN,
    REPORT_SET_ID,
    REPORT_SPECIAL_FILE,
    REPORT_HOST_SOCKET,
    REPORT_SUSPENDED,     /* job control has stopped the workload */
    REPORT_NO_LISTENER,   /* the detail is an index into the plan's ports */
    REPORT_LOW_PORT,      /* the detail is a port that a container may not listen on */
    REPORT_STALLED,       /* the detail is a process that the others have long been waiting for */
    REPORT_MESSAGE,       /* the text is a trusted process's own message, ready to print */
    REPORT_ERRORS_CLOSED, /* nobody but the launcher holds standard error's pipe any more */
    REPORT_DISCARDED,     /* what was written to the mount ends with the sandbox */
    REPORT_NO_SITE,       /* the text is a site that a TLS or HTTP client has asked for */
    REPORT_UNCLEAR_SITE,  /* the text is a destination to which it has sent an ambiguous request */
    REPORT_DRAINING,      /* the detail counts connections that outlast the workload */
    REPORT_UNDELIVERED,   /* the same for those that were reset in the end */
    REPORT_LIVE_PID_FILE,
    REPORT_UNGUARDED_PID_FILE, /* the detail is how many a sandbox can guard */
    REPORT_MOUNTED_FILE,
    REPORT_HIDING_FOLDER,   /* moving it would change what patterns hide in it */
    REPORT_UPSTREAM_ITSELF, /* the text is a destination that may be the upstream proxy */
    REPORT_UPSTREAM_FAILED, /* the text is a destination and why the proxy has not connected it */
    REPORT_NO_REQUEST,      /* the text is a method and a URL that no rule of the gateway allows */
    REPORT_UNCLEAR_REQUEST, /* the text is a site and what is wrong with a request for it */
    REPORT_GATEWAY_FAILED,  /* the text is a site and why the gateway has no answer from it */
};

/* What would serve a call that is unsupported. It is the detail of the report. */
enum remedy {
    REMEDY_HOST_ENGINE,
    REMEDY_NONE,
    REMEDY_QUEUED_SIGNALS,
    REMEDY_DIRECT_ACCESS,
    REMEDY_WRITABLE_MOUNT,
    REMEDY_COUNT,
};

/* The size of the kernel's struct termios, which is not libc's. */
enum {
    KERNEL_TERMIOS_SIZE = 36
};
