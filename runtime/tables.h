/*
 * The guest's own part of shared memory: what a kernel would keep about processes and open files.
 *
 * One lock guards every change of structure. Reading and writing through a descriptor does not take
 * it. Any process may be killed at any instruction, so each fact is committed with a single store,
 * and everything else (counts, free lists, chains) can be derived from those facts. Whoever takes
 * the lock over from a dead owner derives it all again: see recovery.c.
 */
#pragma once

#include "ipc/channel.h"
#include "ipc/protocol.h"
#include "ipc_objects/records.h"
#include "lock.h"
#include "patching/records.h"
#include "ptrace/records.h"
#include "terminals/records.h"
#include "tree/host/records.h"
#include "tree/private/records.h"

#include <limits.h>
#include <linux/limits.h>

/* Hands out the lowest unused index. */
struct pool {
    uint32_t extent;
    struct bitset unused;
};

/* ---- Processes and threads ---- */

/* A wait for a record lock, by which others find a deadlock. */
struct lock_wait {
    _Atomic int32_t holder; /* 0 if there is no wait */
    _Atomic int64_t started;
    _Atomic int64_t checked;
};

/* See proc/traffic.h. */
struct traffic {
    struct transfer_count {
        uint64_t calls;
        uint64_t bytes;
    } read, written;
};

struct process_record {
    uint32_t parent_slot;
    union process_status parent;
    uint32_t parent_ticket; /* of the thread that made it */
    /* A process that borrows a descriptor table uses the lender's copy of these two. */
    uint32_t lowest_free_descriptor; /* none below it is free */
    _Atomic uint32_t umask;
    _Atomic uint32_t range_lock_uses; /* 0 if it holds no record lock on the host */
    _Atomic uint32_t stops; /* changes with each stop signal; odd while one is being sent */
    bool has_own_locks;     /* it may hold one of files/own_locks.h */
    bool exited_tidily;
    bool is_subreaper;
    bool is_undumpable;
    bool has_lent_table;
    bool has_end_status; /* for a tracer that is not its parent; without it, it was killed */
    int32_t end_status;
    bool uses_system_v; /* it may have attachments or undo entries */
    /*
     * The PID in the PID file that it opened last, if that was live in another sandbox, or 0.
     * That process and its segments cannot be seen from here, so they are not said to be gone.
     */
    _Atomic int32_t foreign_pid;
    _Atomic int32_t group;
    int32_t session;
    int32_t hung_up_group; /* of a session leader: the foreground when its terminal hung up */
    struct lock_wait lock_wait;
    uint32_t command; /* see `struct request_header` */
    uint32_t timers_created;
    int32_t oom_adjustment;
    struct traffic ended_traffic;       /* of its threads that have ended */
    _Atomic uint8_t streams_maybe_held; /* For these two see files/stream_copies.c. */
    _Atomic uint8_t streams_maybe_missing;
    _Atomic uint64_t wanted_by_children[MAX_KEPT_FILES / 64]; /* see process/prefetch.h */
    struct rlimit limits[RLIM_NLIMITS];
    /* These two are host descriptors that last through fork and exec, or 0. See tree/host/. */
    _Atomic int32_t event_queue;
    _Atomic uint32_t kept_descriptors[MAX_KEPT_FILES];
    /* From execve to the runtime that it starts. */
    uint32_t executing_thread;
    uint64_t ignored_signals;
    uint64_t blocked_signals;
    char program_name[16];
    char program_path[PATH_MAX];
};

enum {
    MAX_HOLDS = 12,
    HOLD_OWNS_REFERENCE = MAX_DESCRIPTIONS,
    TICKET_SLOT_BITS = 14,
};

struct scheduling {
    int32_t policy;
    int32_t nice;
    bool resets_on_fork;
    uint16_t io_priority;
    uint8_t affinity[AFFINITY_BYTES];
};

struct thread_record {
    _Alignas(64) _Atomic uint32_t ticket; /* 0 if the slot is free */
    uint32_t generation;
    uint32_t process;
    _Atomic uint32_t shared_locks; /* how many it holds or is waiting for */
    _Atomic bool killed;           /* by another thread's exec */
    _Atomic bool sleeps_in_host;   /* its bucket counts it */
    _Atomic bool waits_for_children;
    _Atomic uint32_t holds[MAX_HOLDS]; /* descriptions that its current call uses */
    _Atomic int32_t tid;               /* 0 until the thread has started */
    uint32_t waits_for;                /* a semaphore or a message queue, in its owner's own code */
    uint32_t persona;
    struct traffic traffic;
    struct scheduling scheduling;
};

static inline uint32_t ticket_slot(uint32_t ticket) {
    return (ticket - 1) % (1U << TICKET_SLOT_BITS) % MAX_THREADS;
}

enum {
    MAX_FUTEX_VECTORS = 1024,
    MAX_FUTEX_WORDS = 128,
};

/* A thread in futex_waitv: see process/futex_vectors.h. */
struct futex_vector {
    uint32_t ticket;        /* 0 if the entry is free */
    _Atomic uint32_t woken; /* one more than the index of the word, or 0 */
    uint32_t count;
    uint64_t keys[MAX_FUTEX_WORDS];
};

/* ---- Open files ---- */

enum description_kind {
    KIND_NONE,
    KIND_FILE, /* This and the next four are in the tree: fs has a handle, or they are private. */
    KIND_DIRECTORY,
    KIND_PATH,
    KIND_DEVICE,
    KIND_FIFO,
    KIND_STREAM,
    KIND_PIPE,
    KIND_SOCKET,
    KIND_EVENTFD,
    KIND_TIMER,
    KIND_SIGNALS,
    KIND_EPOLL,
    KIND_TERMINAL, /* a pseudo-terminal; the caller's own is a stream */
    KIND_WATCHER,  /* inotify */
    KIND_PROCESS,
    KIND_QUEUE,
    KIND_COUNT,
};

/* Objects of these kinds share one endpoint each, which is never closed. */
enum {
    SEMAPHORES_ENDPOINT = 5,
    MESSAGES_ENDPOINT = 7,
    PROCESS_ENDS_ENDPOINT = 9,
};

struct description {
    _Alignas(64) uint8_t kind;
    uint8_t device; /* enum device, or which standard stream */
    bool direct;
    bool has_been_locked;
    bool offset_is_end; /* after an append, until someone needs the number */
    union {
        bool is_semaphore; /* of an eventfd */
        bool is_listed;    /* of a directory: its offset is known to be the end */
        bool is_pinned;    /* of a file: it has a reference that no other description holds */
    };
    uint16_t service_transfers;
    _Atomic uint32_t flags; /* as F_GETFL gives them */
    uint32_t references;    /* table entries, and holds that own one */
    uint32_t generation;
    uint32_t endpoint; /* what a waiter waits on; 0 if it is always ready */
    union {
        uint32_t watcher; /* of an epoll set */
        struct {          /* of a file in the tree: indices into the tree of mounts */
            uint16_t mount;
            uint16_t tree_entry; /* if the file itself is there */
        };
    };
    union {
        uint32_t cursor;  /* where an epoll set's next harvest starts */
        uint32_t object;  /* which terminal, process slot or message queue */
        uint32_t reopens; /* of a file: one more than the standard stream that it is, or 0 */
    };
    struct lock offset_lock;
    int32_t owner; /* who gets SIGIO, as for kill */
    int64_t offset;
    union {
        _Atomic uint64_t counter;        /* of an eventfd */
        _Atomic uint64_t signals;        /* the mask of a signal descriptor */
        _Atomic uint32_t host_additions; /* of an epoll set: see net/host_epoll.c */
        union process_status process;    /* of a pidfd, while it lives */
        struct { /* of a private file. The last two are references: see tree/private/storage.h. */
            uint32_t node;
            uint16_t contents;
            uint16_t lower_contents;
        };
    };

    uint8_t owner_signal;
    bool is_fixed; /* The policy says that the file does not change, so its first status holds. */
    bool has_written_through_fs;
    bool borrows;    /* fs has no handle for it, and the lender's serves */
    uint16_t lender; /* a reference to a description of the same file, or 0 */
    uint16_t kept;   /* the slot that has the lender, or 0 */
};

_Static_assert(sizeof(struct description) == 64, "a description fills one cache line");

/* What else is known of a description that has a mount. */
struct open_file {
    struct file_status status; /* as it was opened */
    struct identity host_owner;
    uint32_t owner_changes; /* the sandbox's count, as it was opened */
    uint32_t name;          /* of a private file: the entry by which it was opened */
    uint64_t key;           /* under which it may be kept, or 0 */
    struct lower_copy copy; /* of a private file: what it was opened with */
    bool is_new;            /* Opening it has made its name. */
    bool may_run;
    bool may_fail_close;       /* by the type of its file system on the host */
    _Atomic uint64_t bookmark; /* of a file of /proc: see proc/rows.c and proc/texts.c */
    struct proc_subject subject;
};

enum {
    MAX_LEASES = 4096
};

/* See files/leases.h. */
struct lease {
    uint32_t description; /* 0 if the entry is free */
    uint32_t generation;
    struct file_identity file;
    int64_t deadline; /* by which it must have become its target */
    int32_t fd;
    int32_t type;
    int32_t target; /* its type, unless it is being broken */
};

enum socket_state {
    SOCKET_UNCONNECTED,
    SOCKET_LISTENING,
    SOCKET_CONNECTING, /* until socket_settle finds that net has finished */
    SOCKET_CONNECTED,
    SOCKET_REFUSED,
};

enum {
    MAX_SOCKET_NUMBERS = 36,
    MAX_MEMBERSHIPS = 256,
};

struct socket_settings {
    uint16_t family;
    uint16_t type;
    uint8_t protocol; /* 0 unless it is one of the internet's */
    bool is_raw;      /* a netlink socket, which is served as SOCK_DGRAM either way */
    bool uses_reno;   /* as its TCP_CONGESTION, which is only remembered */
    __uint128_t changed_options;
    __uint128_t switches;                /* the values of options that are on or off */
    int32_t numbers[MAX_SOCKET_NUMBERS]; /* and those of the others, in their table's order */
    int32_t linger[2];
    int64_t receive_timeout; /* nanoseconds, or 0 */
    int64_t send_timeout;
};

struct unix_name {
    struct file_identity file; /* of a path's node */
    uint8_t size;              /* 0 if there is no name; a path's includes its NUL */
    char bytes[109];
};

struct socket {
    struct socket_settings settings; /* an accepted socket inherits these */
    uint8_t state;
    bool is_bound;
    bool chose_port;         /* the program did, so it stays through a disconnect */
    bool connect_unreported; /* a non-blocking connect has not been asked about yet */
    _Atomic bool error_reported;
    int32_t connect_error;
    _Atomic int32_t datagram_error;
    int32_t own_pid; /* of whoever made it, or made it listen */
    int32_t peer_pid;
    struct unix_name name;
    struct unix_name peer_name;
    struct address local;
    struct address peer;
    struct address routed; /* the last place outside that its datagrams could go to */
    bool leaves_sandbox;   /* a Unix socket whose peer is reached through net */
    bool is_bound_on_host;
    bool is_from_host; /* It was accepted on such a socket, from `host_client`. */
    struct identity host_client;
    /* These three are for net/switched.h. */
    _Atomic bool has_passed_options;
    uint16_t first_number; /* the descriptor by which it was connected or accepted */
    _Atomic int32_t kept_error;
    uint8_t multicast_interface; /* This and the next are IP_MULTICAST_IF, or 0. */
    uint32_t multicast_source;
    uint32_t netlink_port;
    uint32_t netlink_groups;
    uint32_t next_on_port;
    uint32_t queued_on; /* the listener that has not accepted it yet */
    uint32_t next_queued;
    uint32_t first_queued;
    uint32_t last_queued;
};

/* A socket's membership of a multicast group on the loopback. */
struct membership {
    uint32_t endpoint;
    uint32_t generation;
    struct address group;
};

struct fifo {
    struct file_identity node;
    _Atomic uint32_t readers;
    _Atomic uint32_t writers;
    _Atomic uint32_t reader_opens;
    _Atomic uint32_t writer_opens;
    _Atomic bool writer_waits;
};

/* See files/ownership.h. */
struct ownership {
    struct identity owner;
    uint32_t mode;
    bool has_owner;
    bool has_mode;
};

/* A reader has found a pipe empty after `position` bytes, and wants `size` more. */
struct demand {
    _Alignas(8) uint32_t position;
    uint32_t size;
};

/* The guest's knowledge of an endpoint. */
struct end {
    _Alignas(64) bool in_use;
    bool is_socket;
    bool is_fed_on_demand; /* It is a command's standard input. */
    uint32_t generation;
    uint32_t descriptions;
    uint32_t capacity; /* of the ring that arrives here */
    uint32_t first_item;
    struct lock read_lock;
    struct lock write_lock;
    _Atomic uint64_t urgent_mark; /* see net/urgent.h */
    _Atomic struct demand demand;
    _Atomic uint32_t parcels;
    uint32_t timer;
    uint32_t signalled_count; /* what had arrived, and was ready, at the last SIGIO */
    uint32_t signalled_events;
    struct fifo fifo;
    struct ownership ownership;
};

enum {
    MAX_EPOLL_ITEMS = 65536,
    MAX_PARCELS = 16384,
    MAX_TIMERS = 16384,
    PORT_COUNT = 65536,
    UNIX_NAME_CHAINS = 1024, /* Unix sockets are found through the chains of the lowest ports. */
};

struct epoll_item {
    uint32_t watcher; /* 0 if the item is free */
    uint32_t description;
    int32_t fd;
    uint32_t events;
    uint64_t data;
    uint32_t next;   /* on the same endpoint */
    bool is_counted; /* in its set's host_additions */
};

/* A descriptor on its way through a Unix socket. */
struct parcel {
    uint32_t receiver; /* 0 if the parcel is free */
    uint32_t description;
    uint32_t start; /* in the count of bytes written to the receiver */
    uint32_t size;
    uint32_t order;
};

/* ---- Timers ---- */

enum timer_kind {
    TIMER_NONE,
    TIMER_INTERVAL,
    TIMER_POSIX,
    TIMER_DESCRIPTOR,
};

struct timer {
    enum timer_kind kind;
    uint32_t owner; /* a process's slot, or a descriptor's endpoint */
    int32_t id;
    int32_t clock;
    int64_t deadline; /* on that clock; 0 if it is off */
    int64_t interval;
    _Atomic uint64_t expirations; /* that the program has not heard of */
    uintptr_t value;
    int32_t signal; /* 0 if it sends none */
    int32_t tid;    /* 0 for the whole process */
    int32_t overrun;
    _Atomic bool signal_is_queued;
};

/*
 * A new process pays a page fault for each 64 KiB of shared memory that it looks at. Low indices
 * are handed out first, so tables that are used together are interleaved.
 */
struct file_slot {
    struct description description;
    struct open_file open_file;
    int32_t asynchronous_fd; /* through which O_ASYNC was set */
    bool owner_is_thread;
};

enum {
    THREADS_PER_TASK_SLOT = MAX_THREADS / MAX_PROCESSES
};

struct task_slot {
    struct thread_record threads[THREADS_PER_TASK_SLOT]; /* of any process */
    struct process_record process;
};

/* What every process uses comes first, for the same reason. */
struct tables { // NOLINT(clang-analyzer-optin.performance.Padding): gaps are never touched
    struct lock lock;
    uint32_t lock_holder; /* its ticket, which outlasts its death until the next has recovered */
    uint32_t next_port;
    _Atomic uint32_t job_signals; /* counts stops and continues, whose SIGCHLD comes later */
    uint32_t net_endpoint_extent; /* how far into net's endpoints the guest has accepted */
    _Atomic bool housekeeper_follows_closes;
    _Atomic bool is_set_up; /* by the first process, so commands can start */
    _Atomic bool is_ptrace_used;
    _Atomic uint8_t streams_unused;       /* a bit for each whose other side is to see it close */
    _Atomic uint32_t owner_changes;       /* counts chown on the files that fs serves */
    _Atomic uint32_t futex_vector_extent; /* From these two on, every entry is free. */
    _Atomic uint32_t lease_extent;
    struct ownership stream_ownership[MAX_CALLER_STREAMS];
    struct pool process_pool;
    struct pool thread_pool;
    struct pool description_pool;
    struct pool channel_pool;
    struct bitset executing; /* processes in execve, and some that were killed there */
    struct kept_file kept[MAX_KEPT_FILES];
    struct surveys surveys;
    _Alignas(65536) struct task_slot tasks[MAX_PROCESSES];
    _Alignas(65536) struct file_slot files[MAX_DESCRIPTIONS];
    struct pool watcher_pool;
    struct pool item_pool;
    struct pool parcel_pool;
    struct pool timer_pool;
    struct bitset commands_with_program; /* by their places in the housekeeper's table */
    struct bitset asynchronous;          /* descriptions that have, or have had, O_ASYNC */
    struct bitset signal_descriptors;    /* their descriptions, and some that have since closed */
    struct end ends[MAX_ENDPOINTS];
    struct socket sockets[MAX_ENDPOINTS];
    struct epoll_item items[MAX_EPOLL_ITEMS];
    struct parcel parcels[MAX_PARCELS];
    struct timer timers[MAX_TIMERS];
    struct futex_vector futex_vectors[MAX_FUTEX_VECTORS];
    struct lease leases[MAX_LEASES];
    uint16_t ports[PORT_COUNT];           /* the first endpoint bound to each */
    uint16_t outside_clients[PORT_COUNT]; /* by a client's UDP port, the published one that it wrote
                                             to */
    struct membership memberships[MAX_MEMBERSHIPS];
    struct terminal terminals[MAX_TERMINALS];
    struct ipc_tables ipc;
    struct tracing tracing;
    struct private_files private_files;
    _Alignas(65536) struct name_cache names;
};

_Static_assert(sizeof(struct tables) <= GUEST_AREA_SIZE, "the tables must fit their area");

static inline struct tables *tables(void) {
    return (struct tables *)shared->guest_area;
}

static inline struct process_record *process_record_at(uint32_t slot) {
    return &tables()->tasks[slot].process;
}

static inline struct thread_record *thread_record_at(uint32_t slot) {
    return &tables()->tasks[slot / THREADS_PER_TASK_SLOT].threads[slot % THREADS_PER_TASK_SLOT];
}

static inline struct end *end_at(uint32_t endpoint) {
    return &tables()->ends[endpoint % MAX_ENDPOINTS];
}

static inline uint64_t end_inode(uint32_t endpoint) {
    return (uint64_t)end_at(endpoint)->generation * MAX_ENDPOINTS + endpoint;
}

static inline struct description *description_at(uint32_t entry) {
    return &tables()->files[entry & ENTRY_DESCRIPTION].description;
}

static inline uint32_t index_of(const struct description *description) {
    return (uint32_t)((const struct file_slot *)description - tables()->files);
}

static inline struct open_file *open_file_of(const struct description *description) {
    return &((struct file_slot *)description)->open_file;
}

/* What fs calls it. */
static inline uint32_t handle_of(const struct description *description) {
    return description->borrows ? description->lender : index_of(description);
}

/* A thread may nest these. The last unlock delivers the wake-ups that the changes owe. */
void tables_lock(void);
void tables_unlock(void);

/* With the lock held. Returns an index from `first` and below `limit`, or 0. */
uint32_t pool_take(struct pool *pool, uint32_t first, uint32_t limit);
uint32_t pool_take_if(struct pool *pool, uint32_t first, uint32_t limit,
                      bool (*is_reusable)(uint32_t));
void pool_return(struct pool *pool, uint32_t index);

void tables_recover(void);
