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
#include "lock.h"

#include <limits.h>
#include <linux/limits.h>

/* Hands out the lowest unused index. */
struct pool {
    uint32_t extent;
    struct bitset unused;
};

/* ---- Processes and threads ---- */

struct process_record {
    uint32_t parent_slot;
    union process_status parent;
    uint32_t lowest_free_descriptor; /* none below it is free */
    _Atomic uint32_t umask;
    _Atomic uint32_t range_lock_uses; /* 0 if it holds no record lock */
    _Atomic uint32_t stops; /* changes with each stop signal; odd while one is being sent */
    int32_t nice;
    bool exited_tidily;
    int64_t alarm_deadline; /* 0 if the timer is off */
    int64_t alarm_interval;
    struct rlimit limits[RLIM_NLIMITS];
    /* From execve to the runtime that it starts. */
    uint32_t executing_thread;
    uint64_t ignored_signals;
    uint64_t blocked_signals;
    char program_name[16];
    char program_path[PATH_MAX];
};

enum {
    MAX_HOLDS = 6,
    HOLD_OWNS_REFERENCE = MAX_DESCRIPTIONS,
    TICKET_SLOT_BITS = 14,
};

struct thread_record {
    _Alignas(64) _Atomic uint32_t ticket; /* 0 if the slot is free */
    uint32_t generation;
    uint32_t process;
    _Atomic uint32_t shared_locks;     /* how many it holds or is waiting for */
    _Atomic bool killed;               /* by another thread's exec */
    _Atomic uint32_t holds[MAX_HOLDS]; /* descriptions that its current call uses */
};

static inline uint32_t ticket_slot(uint32_t ticket) {
    return (ticket - 1) % (1U << TICKET_SLOT_BITS) % MAX_THREADS;
}

/* ---- Open files ---- */

enum description_kind {
    KIND_NONE,
    KIND_FILE, /* This and the next three have a handle in fs. */
    KIND_DIRECTORY,
    KIND_PATH,
    KIND_DEVICE,
    KIND_STREAM,
    KIND_PIPE,
    KIND_SOCKET,
    KIND_EVENTFD,
    KIND_EPOLL,
    KIND_COUNT,
};

struct description {
    _Alignas(64) uint8_t kind;
    uint8_t device; /* enum device, or which standard stream */
    bool direct;
    bool has_been_locked;
    bool offset_is_end; /* after an append, until someone needs the number */
    bool is_semaphore;
    uint16_t service_transfers;
    _Atomic uint32_t flags; /* as F_GETFL gives them */
    uint32_t references;    /* table entries, and holds that own one */
    uint32_t generation;
    uint32_t endpoint; /* what a waiter waits on; 0 if it is always ready */
    uint32_t watcher;  /* of an epoll set */
    uint32_t cursor;   /* where an epoll set's next harvest starts */
    struct lock offset_lock;
    int64_t offset;
    _Atomic uint64_t counter; /* of an eventfd */
};

enum socket_state {
    SOCKET_UNCONNECTED,
    SOCKET_LISTENING,
    SOCKET_CONNECTING, /* until socket_settle finds that net has finished */
    SOCKET_CONNECTED,
    SOCKET_REFUSED,
};

enum {
    MAX_SOCKET_OPTIONS = 32
};

struct socket_settings {
    uint16_t family;
    uint16_t type;
    uint32_t changed_options;
    int32_t options[MAX_SOCKET_OPTIONS];
    int32_t linger[2];
    int64_t receive_timeout; /* nanoseconds, or 0 */
    int64_t send_timeout;
};

struct socket {
    struct socket_settings settings; /* an accepted socket inherits these */
    uint8_t state;
    bool is_bound;
    bool connect_unreported; /* a non-blocking connect has not been asked about yet */
    _Atomic bool error_reported;
    int32_t connect_error;
    int32_t creator_pid;
    struct address local;
    struct address peer;
    struct address
        resolver; /* where a datagram socket last sent to, and so where replies are from */
    uint32_t next_on_port;
    uint32_t queued_on; /* the listener that has not accepted it yet */
    uint32_t next_queued;
    uint32_t first_queued;
    uint32_t last_queued;
};

/* The guest's knowledge of an endpoint. */
struct end {
    _Alignas(64) bool in_use;
    bool is_socket;
    uint32_t generation;
    uint32_t descriptions;
    uint32_t capacity; /* of the ring that arrives here */
    uint32_t first_item;
    struct lock read_lock;
    struct lock write_lock;
    struct socket socket;
};

enum {
    MAX_EPOLL_ITEMS = 65536,
    PORT_COUNT = 65536,
};

struct epoll_item {
    uint32_t watcher; /* 0 if the item is free */
    uint32_t description;
    int32_t fd;
    uint32_t events;
    uint64_t data;
    uint32_t next; /* on the same endpoint */
};

/* ---- Cached lookups ---- */

enum {
    NAME_CACHE_SIZE = 2048,
    CACHED_PATH_SIZE = 170,
};

struct cached_name {
    _Alignas(64) _Atomic uint32_t version; /* odd while it is written */
    int32_t result;
    struct file_status status;
    uint8_t follows;
    uint8_t detail;
    char path[CACHED_PATH_SIZE];
};

struct tables {
    struct lock lock;
    uint32_t next_port;
    uint32_t net_endpoint_extent; /* how far into net's endpoints the guest has accepted */
    struct pool process_pool;
    struct pool thread_pool;
    struct pool description_pool;
    struct pool channel_pool;
    struct pool watcher_pool;
    struct pool item_pool;
    struct description descriptions[MAX_DESCRIPTIONS];
    struct thread_record threads[MAX_THREADS];
    struct process_record processes[MAX_PROCESSES];
    struct end ends[MAX_ENDPOINTS];
    struct epoll_item items[MAX_EPOLL_ITEMS];
    uint16_t ports[PORT_COUNT]; /* the first endpoint bound to each */
    struct cached_name names[NAME_CACHE_SIZE];
};

_Static_assert(sizeof(struct tables) <= GUEST_AREA_SIZE, "the tables must fit their area");

static inline struct tables *tables(void) {
    return (struct tables *)shared->guest_area;
}

static inline struct end *end_at(uint32_t endpoint) {
    return &tables()->ends[endpoint % MAX_ENDPOINTS];
}

static inline struct description *description_at(uint32_t entry) {
    return &tables()->descriptions[entry & ENTRY_DESCRIPTION];
}

/* Also its handle in fs. */
static inline uint32_t index_of(const struct description *description) {
    return (uint32_t)(description - tables()->descriptions);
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
