/*
 * The layout of the one memfd that the guest and the services share. areas.h describes its end.
 *
 * The guest can write every byte of it at any moment. A service therefore copies a value out once,
 * reduces every index modulo its table's size, takes no lock here, and keeps nothing here that it
 * relies on. A flag that it reads is a byte, since a bool must be 0 or 1. The file is sparse: only
 * pages that were touched cost memory.
 */
#pragma once

#include "ipc/address.h"
#include "ipc/bitset.h"
#include "ipc/boot.h"
#include "ipc/clues.h"
#include "ipc/mount_tree.h"
#include "ipc/peer_socket.h"
#include "ipc/pinned_fds.h"

enum {
    MAX_PROCESSES = 4096,
    MAX_THREADS = 8192,
    MAX_DESCRIPTORS = 65536, /* in one process */
    MAX_DESCRIPTIONS = 65536,
    MAX_ENDPOINTS = 65536,
    FIRST_NET_ENDPOINT = MAX_ENDPOINTS / 2, /* net allocates from here up, the guest below */
    MAX_WATCHERS = 2048,
    MAX_PUBLISHED = 64,
    MAX_HOSTS_PORTS = 64,
    MAX_TERMINALS = 256,
    ARRIVAL_QUEUE_SIZE = 128,
    WAIT_BUCKETS = 256,
    CHANGED_OVERLAY_BITS = 4096,
    RING_SIZE = 256 * 1024,
    REQUEST_BUFFER_SIZE = 128 * 1024,
    GUEST_AREA_SIZE = 200 * 1024 * 1024,
};

#define PRIVATE_FILES_SIZE (16ULL << 30)

/* ---- Requests: one slot for each guest thread ---- */

enum request_state {
    REQUEST_IDLE,
    REQUEST_FOR_FS,
    REQUEST_FOR_CORE,
    REQUEST_TAKEN,
};

struct request_header {
    uint32_t operation;
    uint32_t
        syscall; /* This and the next two name the caller in messages, and resolve /proc/self. */
    uint32_t pid;
    uint32_t tid;
    char name[16];
    uint32_t process; /* its slot, by which fs finds its credentials */
    uint32_t command; /* the manager's number for the one that it descends from, or 0 */
    int64_t arguments[6];
};

struct request {
    /* The store that changes it releases the rest of the slot to the other side. */
    _Alignas(4096) _Atomic uint32_t state;
    uint32_t detail; /* what the operation says it is */
    int64_t result;
    struct request_header header;
    _Alignas(512) char buffer[REQUEST_BUFFER_SIZE]; /* aligned for O_DIRECT */
};

/* ---- Processes ---- */

enum process_state {
    PROCESS_FREE,
    PROCESS_STARTING,
    PROCESS_ALIVE,
    PROCESS_DEAD, /* and its descriptors still have to be closed */
};

/* One word, so that a change of state cannot hit a later owner of the slot. */
union process_status {
    struct {
        uint32_t pid;
        uint16_t generation;
        uint16_t state;
    };
    uint64_t word;
};

/* Entries before a process's descriptors, for files that it holds without a number. */
enum anchor {
    ANCHOR_CWD,
    ANCHOR_PROGRAM,
    ANCHOR_NEXT_PROGRAM,
    ANCHOR_NEXT_INTERPRETER,
    ANCHOR_ROOT, /* only after chroot */
    ANCHOR_COUNT,
};

enum {
    ENTRY_DESCRIPTION = MAX_DESCRIPTIONS - 1,
    ENTRY_CLOSE_ON_EXEC = MAX_DESCRIPTIONS,
};

/* An entry is a description's index, or 0 if free. It changes with one store. */
struct descriptor_table {
    _Alignas(4096) _Atomic uint32_t extent; /* descriptors from here up are free */
    _Atomic uint32_t lender; /* the slot of a process whose table is used in its place, or 0 */
    _Atomic uint32_t entries[ANCHOR_COUNT + MAX_DESCRIPTORS];
};

/* ---- Channels: see channel.h ---- */

enum {
    INLINE_WATCHERS = 8,
    WATCHER_NONE = 0,
    WATCHER_NET = 1,
    WATCHER_ALL = 2, /* more epoll sets watch the endpoint than fit in it */
    FIRST_EPOLL_WATCHER = 3,
};

struct endpoint {
    /* The ring of bytes that arrive here. Counters only grow, and wrap. */
    _Alignas(64) _Atomic uint32_t written;
    _Atomic uint32_t consumed;
    _Atomic uint32_t origin; /* the count that maps to the ring's first byte */
    /* The channel's state. Only the even endpoint's copy is used. */
    _Atomic uint32_t state;
    _Atomic uint64_t sleepers[WAIT_BUCKETS / 64];
    _Atomic uint16_t watchers[INLINE_WATCHERS];
};

/* An epoll set, or the net service. */
struct watcher {
    _Atomic uint32_t endpoint; /* where the epoll set's own sleepers wait; 0 if unused */
    struct bitset ready;
};

/* Threads sleep on the bucket of their slot. Bit 0 says that one does; the rest counts wake-ups. */
struct wait_bucket {
    _Alignas(64) _Atomic uint32_t word;
    _Atomic uint32_t host_sleepers; /* They hear only the bucket's bell. */
};

/* Core raises these endpoints. */
enum {
    COMMANDS_GUEST_ENDPOINT = 2, /* For these two see core/commands.h. */
    COMMANDS_CORE_ENDPOINT = 3,
    FIRST_STREAM_ENDPOINT =
        4, /* and 6 and 8, for the standard streams. The odd ones are the runtime's. */
    FIRST_FREE_ENDPOINT = 10, /* unless descriptors were passed, each of which takes a pair */
};

/* ---- Terminals: what /dev/pts and /proc say about one. Only the runtime writes it. ---- */

struct terminal_entry {
    struct identity owner;
    uint32_t mode;
    int32_t session;
    int32_t foreground;
};

/* ---- Published ports ---- */

struct arrival {
    uint32_t endpoint;
    uint32_t generation;
    struct address peer;
};

struct published_port {
    uint32_t port;
    bool datagrams; /* Those travel on the packet channel, so the rest is unused. */
    _Atomic uint8_t
        is_shared; /* among several listeners, so the housekeeper deals the clients out */
    _Atomic uint32_t listener;      /* the guest's listening endpoint, or 0 */
    _Atomic uint32_t queued;        /* net's store releases the arrival to the guest */
    _Atomic uint32_t taken;         /* whoever advances it owns the arrival */
    struct address opened_at;       /* This and the next are for a container's opened ports. */
    _Atomic uint32_t released_port; /* from the guest: net is to close the entry if it has it */
    struct arrival arrivals[ARRIVAL_QUEUE_SIZE];
};

/* ---- Outgoing connections: one for each of the guest's channels ---- */

enum dial_kind {
    DIAL_ADDRESS,
    DIAL_JOINED,             /* to the workload that this sandbox has joined */
    DIAL_HOST_SOCKET,        /* the one that fs has offered */
    DIAL_DATAGRAMS,          /* only asks whether they can go from the port to the peer */
    DIAL_DATAGRAMS_QUIETLY,  /* the same, and a refusal is not reported */
    DIAL_OPEN_PORT,          /* asks for the peer's address to be opened in a container's network */
    DIAL_OPEN_DATAGRAMS,     /* the same for UDP */
    DIAL_SWITCHED_DATAGRAMS, /* for a host socket that is connected to the peer */
    DIAL_RESOLVER,           /* for DNS over TCP */
    DIAL_BOUND_SOCKET,       /* asks net to serve the socket that fs has bound for the channel */
    DIAL_HOST_DATAGRAM,      /* sends what the ring holds to an offered socket, as one datagram */
    DIAL_HOST_DATAGRAM_CHECK, /* only asks whether that can be done */
};

struct dial {
    struct request_header caller;
    struct address peer;
    uint16_t port;
    uint8_t kind;
    uint32_t offered_for; /* the channel whose offer a datagram for the host goes by */
    struct peer_request request;
    int32_t error; /* from net, if it releases the channel without establishing it */
};

/* ---- Waking the services ---- */

struct fs_mailbox {
    _Alignas(64) _Atomic uint32_t spinning_cpu; /* one more than fs's CPU while it polls, else 0 */
    _Alignas(
        64) _Atomic uint32_t shift; /* odd while a thread of fs listens; the idle sleep on it */
    _Atomic uint32_t has_standby;   /* A thread takes over by itself, so none need be woken. */
    _Atomic uint32_t answering_cpu; /* one more than that of a thread which listens next, or 0 */
    _Atomic uint32_t has_closed_handles;
    _Atomic uint32_t written_closed; /* counts those that were open for writing */
    _Atomic uint32_t written_closed_by_fs;
    struct bitset requests;
    struct bitset ringing; /* slots whose doorbell fs has yet to receive; they end the polling */
    struct bitset closed_handles;
};

/* Most processes end tidily within moments, so core starts watching new ones only now and then. */
struct core_mailbox {
    _Atomic uint32_t will_look;     /* so that a new process need not wake it */
    _Atomic uint32_t must_look;     /* one of them may end untidily right now */
    _Atomic uint32_t always_looks;  /* somebody waits for deaths through a descriptor */
    _Atomic uint32_t lock_holder;   /* a process ID, from a thread that has waited long for it */
    _Atomic uint8_t closed_streams; /* a bit for each standard stream that no process has */
    struct bitset requests;
    struct bitset new_processes;
};

struct net_mailbox {
    _Alignas(64) _Atomic uint32_t sleeping; /* whoever clears it writes the eventfd */
    _Atomic uint32_t ports_changed;
    bool joins; /* from the launcher: the loopback extends to a workload's, or a container's */
    bool opens_ports; /* from the launcher: net takes DIAL_OPEN_PORT */
    /* From the launcher, up to the first 0: ports of the loopback that lead on to the host's. */
    uint16_t hosts_ports[MAX_HOSTS_PORTS];
};

struct switch_mailbox {
    _Atomic uint32_t wanted; /* an endpoint, until net has put its socket in the queue */
    _Atomic uint16_t arrivals[MAX_ENDPOINTS / 2]; /* counted under CHANNEL_WANTS_EDGES */
};

/* Lets a denied call wait for its message, which would otherwise land amid the program's own. */
struct report_counts {
    _Atomic uint32_t sent;
    _Atomic uint32_t printed;
    _Atomic uint64_t terminal_readers[MAX_THREADS / 64]; /* the bits of threads in a read of it */
    /* A bit for each overlay that holds changes, at its index in the plan modulo their number */
    _Atomic uint64_t changed_overlays[CHANGED_OVERLAY_BITS / 64];
    _Atomic uint32_t refusals[SYSCALL_LIMIT]; /* counted by the guest, for events */
    struct clues clues;
};

_Static_assert(sizeof(struct report_counts) <= 4096, "the launcher keeps one page");

/* A name that a thread has got from another, and that the kernel does not know yet. */
struct given_name {
    _Atomic uint32_t tid; /* 0 if there is none. Storing it publishes the text. */
    char text[16];
};

/* A new process faults once for each 64 KiB that it looks at, so what all use lies together. */
struct shared {
    struct report_counts reports; /* first, because the launcher keeps only this page mapped */
    _Atomic int32_t
        foreground_group; /* who gets the caller's terminal's signals; 0 for the workload */
    _Atomic int32_t housekeeper_pid; /* 3, unless KVM has given that to a thread of its own */
    _Atomic uint32_t has_signal_descriptors; /* If so, the housekeeper must hear of each signal. */
    _Atomic uint32_t revision; /* counts live updates, each of which outdates cached names */
    _Atomic uint32_t process_extent;
    _Atomic uint32_t watcher_extent;
    struct net_mailbox net;
    struct core_mailbox core;
    _Atomic uint64_t processes[MAX_PROCESSES]; /* union process_status */
    uint8_t left_terminal[MAX_PROCESSES]; /* it has given up its session's controlling terminal */
    struct boot boot;
    struct switch_mailbox switching;
    _Alignas(65536) struct fs_mailbox fs;
    struct wait_bucket buckets[WAIT_BUCKETS];
    struct credentials credentials[MAX_PROCESSES];
    _Alignas(65536) struct mount_tree tree;
    _Atomic uint64_t terminals[MAX_TERMINALS / 64]; /* the bits of those that /dev/pts lists */
    struct terminal_entry terminal_entries[MAX_TERMINALS];
    _Atomic uint32_t given_name_extent;
    struct given_name given_names[MAX_THREADS]; /* by the thread's slot */
    struct published_port published[MAX_PUBLISHED];
    struct dial dials[FIRST_NET_ENDPOINT / 2];
    struct endpoint endpoints[MAX_ENDPOINTS];
    struct watcher watchers[MAX_WATCHERS];
    _Alignas(65536) char guest_area[GUEST_AREA_SIZE]; /* the runtime's; no service reads it */
};

_Static_assert(sizeof(struct report_counts) <= 4096, "the launcher keeps one page");

extern struct shared *shared;

/* Each side supplies its own way to make these host calls. */
void ipc_wake_futex(_Atomic uint32_t *word);
void ipc_ring_bell(uint32_t bell);
void ipc_wake_net(void);

enum {
    HOUSEKEEPER_SLOT = 2 /* as a process and as a thread, and so also its bucket */
};

static inline void ipc_wake_housekeeper(void) {
    _Atomic uint32_t *word = &shared->buckets[HOUSEKEEPER_SLOT].word;
    atomic_fetch_add(word, 2); /* The housekeeper reads it before it looks for work. */
    ipc_wake_futex(word);
}

static inline void ipc_announce_signal(void) {
    if (atomic_load(&shared->has_signal_descriptors)) {
        ipc_wake_housekeeper();
    }
}

static inline union process_status process_status(uint32_t slot) {
    return (union process_status){.word = atomic_load(&shared->processes[slot % MAX_PROCESSES])};
}

/* Fails if the slot has changed since `seen` was read. */
static inline bool process_change_state(uint32_t slot, union process_status seen, uint16_t state) {
    union process_status changed = seen;
    changed.state = state;
    return atomic_compare_exchange_strong(&shared->processes[slot % MAX_PROCESSES], &seen.word,
                                          changed.word);
}

/* The slot of a running process, or -1. */
static inline int process_find(uint32_t pid) {
    uint32_t extent = atomic_load(&shared->process_extent);
    for (uint32_t slot = 0; slot < extent && slot < MAX_PROCESSES; slot++) {
        union process_status status = process_status(slot);
        if (status.pid == pid && status.state == PROCESS_ALIVE) {
            return (int)slot;
        }
    }
    return -1;
}
