/*
 * What requests and replies carry besides their numbers, which the catalogue lists.
 *
 * A request's buffer holds its path, and a second path directly after the first one's NUL. The
 * reply overwrites them. A handle is the index of the guest's open file description, so the guest
 * chooses it, and closing the description is all that it takes to free the handle.
 */
#pragma once

#include "ipc/credentials.h"

#include "ipc/file_status.h"

#include <errno.h>
#include <stdint.h>

/* Results that are for the runtime, beyond every errno. */
enum {
    /* The path is a link to an open file, as in /proc/self/fd. The detail names the description. */
    FS_REDIRECT = 1000,
    /* What is to be changed is a terminal, which the runtime keeps. The detail is its number. */
    FS_TERMINAL = 1001,
};

/* Bits in the detail of a reply to any other request with a path. */
enum {
    FS_DETAIL_CACHEABLE = 1, /* the answer holds for the sandbox's lifetime */
    FS_DETAIL_UNMOUNTED = 2, /* ENOENT, because no mount covers the path */
};

/* Flags of an open, in bits that Linux does not give to programs. */
enum {
    OPEN_FOR_EXECUTION = 0x20, /* the file must be regular and executable */

    OPEN_WITH_DESCRIPTOR = 0x08, /* a new file is handed in at once, if that is cheap */
    OPEN_OWN_FLAGS = OPEN_FOR_EXECUTION | OPEN_WITH_DESCRIPTOR,
};

enum open_kind {
    OPENED_FILE,
    OPENED_DIRECTORY,
    OPENED_PATH,
    OPENED_DEVICE, /* The runtime serves the reads and writes of these two. */
    OPENED_FIFO,
};

enum device {
    DEVICE_NULL,
    DEVICE_ZERO,
    DEVICE_FULL,
    DEVICE_RANDOM,
    DEVICE_TERMINAL,        /* the controlling one */
    DEVICE_TERMINAL_MASTER, /* a new pair */
    DEVICE_TERMINAL_SLAVE,

    /* Files of /proc/net, whose text the runtime writes */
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

/* What /dev/pts/N and a descriptor of it both show. ttyname compares the two. */
static inline struct file_status terminal_status(uint32_t number, struct identity owner,
                                                 uint32_t mode) {
    return (struct file_status){
        .inode = number + 3,
        .mode = S_IFCHR | (mode & 07777),
        .links = 1,
        .uid = owner.uid,
        .gid = owner.gid,
        .block_size = 1024,
        .device_minor = DEVPTS_MINOR,
        .special_major = TERMINAL_SLAVE_MAJOR,
        .special_minor = number,
    };
}

struct open_reply {
    uint8_t kind;
    uint8_t device;
    uint8_t direct;    /* fs would hand in a descriptor */
    uint8_t is_fixed;  /* the policy says that it does not change */
    uint32_t terminal; /* the number of a slave */
    uint8_t is_pid_file;
    int32_t foreign_pid; /* what that file holds, if it is live in another sandbox; otherwise 0 */
    uint64_t ahead_size; /* how many of a fixed file's first bytes follow, at READ_AHEAD_OFFSET */
    struct file_status status; /* if the file was there before */
};

enum {
    READ_AHEAD_OFFSET = 256,
    READ_AHEAD_SIZE = 64 * 1024,
};

/*
 * Opening ahead. The request holds names in one directory. The reply has an open_reply for each of
 * the first few that exist, with `is_fixed` set if it was opened, and then their bytes in that
 * order.
 */
enum {
    MAX_OPENED_AHEAD = 16,
    OPENED_AHEAD_BYTES_OFFSET = 4096,
};

struct name_ahead {
    uint32_t handle;
    char text[52];
};

/* In the detail of a listing: nothing follows it. */
enum {
    FS_DETAIL_LISTED = 1
};

/* A record of getdents64. */
struct directory_record {
    uint64_t inode;
    int64_t next;
    uint16_t length;
    uint8_t type;
    char name[];
};

enum report_kind {
    REPORT_REFUSED, /* the policy does not allow the syscall; the detail is a condition, or -1 */
    REPORT_UNSUPPORTED,    /* the text says what about the syscall is not served, or is empty */
    REPORT_NO_ROUTE,       /* the text is a destination that no rule allows */
    REPORT_NO_NAME,        /* the text is a name that no rule allows */
    REPORT_UNMOUNTED,      /* the text is a path that the program complained about */
    REPORT_NO_USER,        /* the text is an ID that `user` and `users` do not list */
    REPORT_CANNOT_RUN,     /* the text is the command and the cause, and the detail the errno */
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
};

/* The size of the kernel's struct termios, which is not libc's. */
enum {
    KERNEL_TERMIOS_SIZE = 36
};
