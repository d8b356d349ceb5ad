/*
 * The compiled policy, as docs/bundle.md describes it. The launcher reads it once, and every
 * trusted process inherits a private copy that never changes. A live update makes another.
 */
#pragma once

#include "ipc/shared.h"
#include "lib/plan/host_plan.h"

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum engine {
    ENGINE_USERSPACE,
    ENGINE_HOST,
    ENGINE_KVM,
    ENGINE_COUNT,
};

enum mount_type {
    MOUNT_HOST,
    MOUNT_TMPFS,
    MOUNT_VIEW,
    MOUNT_GENERATED,
    MOUNT_HIDDEN,
    MOUNT_PROC,
    MOUNT_DEV,
    MOUNT_OVERLAY,
    MOUNT_IMAGE,
    MOUNT_EXT2,
    MOUNT_PLUGIN,
    MOUNT_TYPE_COUNT,
};

enum process_role {
    ROLE_GUEST,
    ROLE_CORE,
    ROLE_FS,
    ROLE_NET,
    ROLE_CARRIER,
    ROLE_MONITOR,
    ROLE_SUPERVISOR,
    ROLE_COUNT,
};

enum {
    MAX_PLUGINS = 16,
    MAX_PLUGIN_ARGUMENTS = 64,
    MAX_TUNED_CPUS = 1024,
};

struct plan_plugin {
    const char *program;
    const char *arguments[1 + MAX_PLUGIN_ARGUMENTS + 1]; /* its name, and at the end NULL */
    size_t argument_count;
    struct sock_fprog filter;
};

enum tuned_service {
    TUNED_FS,
    TUNED_NET,
    TUNED_CORE,
    TUNED_PLUGINS,
    TUNED_COUNT,
};

/* An entry of `services`. */
struct plan_tuning {
    const uint8_t *cpus; /* a bitmap of MAX_TUNED_CPUS, or NULL */
    const char *cpus_origin;
    bool has_spin;
    uint64_t spin_micros;
};

struct plan_mount {
    enum mount_type type;
    const char *path;
    const char *data;
    size_t data_size;
    bool writable;
    bool cached;
    bool delegated;
    bool optional;
    bool sockets;    /* the host's Unix sockets in it can be connected to */
    bool socketless; /* the host engine takes it to hold none */
    bool from_flag;  /* a flag states it, and no file, which changes the hints */
    bool exclusive;  /* no other sandbox may write to the source meanwhile */
    bool audited;    /* read-only by the policy, and writable for an audit */
    uint64_t size;
    const char *origin;
    const char
        *changes; /* the host's folder where what is written to an overlay is kept, or NULL */
    struct plan_plugin *plugin; /* NULL in a joined sandbox, which starts none */
};

/* Whether it shows a path of the host, with its owners and its special files. */
static inline bool mount_shows_host(const struct plan_mount *mount) {
    return mount->type == MOUNT_HOST || mount->type == MOUNT_OVERLAY;
}

/* Whether its files are kept by fs or a plugin, and not by the host's kernel. */
static inline bool mount_is_stored(const struct plan_mount *mount) {
    return mount->type == MOUNT_EXT2 || mount->type == MOUNT_PLUGIN;
}

static inline bool mount_is_layered(const struct plan_mount *mount) {
    return mount->type == MOUNT_OVERLAY || mount->type == MOUNT_IMAGE;
}

enum protocol {
    PROTOCOL_TCP,
    PROTOCOL_UDP,
    PROTOCOL_COUNT,
};

struct plan_port {
    enum protocol protocol;
    const char *host_address_text;
    struct address host_address;
    uint16_t port;
    const char *origin;
};

struct plan_refusal {
    const uint8_t *syscalls; /* a bitmap */
    const char *cause;
    const char *hint;
    bool by_name;
    bool enforced;
};

struct plan_condition {
    struct condition test;
    const char *cause;
    const char *hint;
};

enum rule_kind {
    RULE_CIDR,
    RULE_NAME,
    RULE_HOST,
    RULE_PEER,
    RULE_KIND_COUNT,
};

/* Allows outgoing connections. */
struct plan_rule {
    enum rule_kind kind;
    enum protocol protocol;
    const char *name; /* may start with "*." */
    struct address network;
    unsigned prefix_length;
    uint16_t first_port;
    uint16_t last_port;
};

/* A source that a guest could replace with a link. No link is followed on the way to `real_path`.
 */
struct plan_pin {
    const char *source;
    const char *real_path;
};

/* A folder of the host, by its real path, in which a workload can make links. */
struct plan_writer {
    const char *folder;
    const char *name; /* the workload's */
};

/* A workload of the same composition, and the address that stands for it inside. */
struct plan_peer {
    const char *name;
    struct address address;
};

struct plan_door {
    const char *directory;
    const char *name; /* NULL outside a composition */
    bool joins;       /* The door is another sandbox's, whose loopback this one shares. */
};

struct plan_tap_address {
    unsigned prefix_length; /* within its own family; 0 if there is no address */
    struct address address;
    bool has_gateway;
    struct address gateway;
};

enum {
    MAX_NAME_SERVERS = 3
};

struct plan_tap {
    const char *name; /* NULL if there is none */
    const char *origin;
    struct plan_tap_address v4;
    struct plan_tap_address v6;
    struct address name_servers[MAX_NAME_SERVERS];
    size_t name_server_count;
};

enum limit_kind {
    LIMIT_MEMORY,
    LIMIT_CPUS,
    LIMIT_PIDS,
    LIMIT_NOFILE,
    LIMIT_TIMEOUT,
    LIMIT_COUNT,
};

struct plan_limit {
    uint64_t amount;  /* 0 if there is none; CPUs and seconds are in thousandths */
    const char *text; /* as the policy says it, with the origin */
};

struct plan_secret {
    const char *path;
    bool is_file; /* or else the source is a variable of the caller's */
    const char *source;
    const char *variable; /* may be empty */
    const char *origin;
};

/* A word of the command that the launcher fills in. Each NUL in the template stands for the value.
 */
struct plan_secret_argument {
    size_t position;
    const char *secret_path;
    const char *template;
    size_t template_size;
};

struct plan_host_user {
    bool is_set;
    uint32_t uid;
    uint32_t gid;
    uint32_t *groups;
    size_t group_count;
};

/* Descriptors from the process that starts the sandbox and stays to manage it. */
struct plan_manager {
    bool is_set;
    int ledger_fd;
    int fs_fd; /* This and the next two are sockets to the manager. Each is -1 without one. */
    int core_fd;
    int net_fd;
    int beacon_fd; /* core holds it and never writes: joined sandboxes see it close */
};

/* Where a workload's fs service has put a mount. */
struct plan_placement {
    const char *path; /* the plan's, or empty for a directory that only leads to other mounts */
    const char *staged_name;
    const char *place;
    bool cacheable;
};

enum {
    MAX_CGROUPS = 4
};

/* The running workload that this sandbox joins. */
struct plan_join {
    bool is_set;
    int namespace_fd; /* its fs service's mount namespace; -1 if there is none, like the next */
    int lifeline_fd;  /* the other end of its beacon */
    struct plan_placement *placements;
    size_t placement_count;
    struct {
        const char *services;
        const char *guest; /* may be empty */
    } cgroups[MAX_CGROUPS];
    size_t cgroup_count;
};

/* What liteshield-oci adds. */
struct plan_container {
    bool is_set;
    uint64_t file_capabilities; /* fs keeps no others */
    int binder_fd;              /* a socket to the process that binds ports for net, or -1 */
};

/* An entry of `user` or `users`. */
struct plan_user {
    const char *text; /* a name, or UID[:GID] */
    const char *origin;
    const char *name; /* once it is resolved */
};

struct plan_scheduling {
    bool has_policy;
    bool has_priority;
    int policy;
    int priority;         /* a nice value, unless the policy is real-time */
    const uint8_t *cpus;  /* a bitmap */
    size_t cpus_size;     /* 0 for the caller's */
    uint32_t futex_slots; /* 0 for the kernel's choice */
    const char *origin;
};

struct plan {
    enum engine engine;
    int debugger_fd;    /* a connection to GDB, or -1 */
    char **command;     /* ends with NULL */
    char **environment; /* ends with NULL */
    size_t command_count;
    size_t environment_count;
    const char *workdir;
    const char *hostname;
    struct plan_user
        users[MAX_IDENTITIES];    /* The first is `user`, with an empty text for the caller. */
    struct identities identities; /* The launcher looks them up, in the same order. */
    struct plan_mount *mounts;
    size_t mount_count;
    const char *network_mode;
    const char *network_origin;
    struct plan_tap tap;
    struct plan_port ports[MAX_PUBLISHED];
    size_t port_count;
    struct plan_rule *rules;
    size_t rule_count;
    struct plan_door door;
    struct plan_peer *peers;
    size_t peer_count;
    struct plan_writer *writers;
    size_t writer_count;
    struct plan_pin *pins; /* The launcher finds them. */
    size_t pin_count;
    struct plan_condition *conditions;
    size_t condition_count;
    const char *workload;
    const char *digest;
    bool audit;
    bool traces;
    int events_fd; /* or -1 */
    int keeper_fd; /* a socket to the process that saves overlays from memory, or -1 */
    bool kill_on_violation;
    struct plan_refusal *refusals;
    size_t refusal_count;
    uint64_t operations;
    struct sock_fprog filters[ROLE_COUNT];
    struct plan_limit limits[LIMIT_COUNT];
    struct plan_tuning tunings[TUNED_COUNT];
    size_t plugin_count;
    struct plan_secret *secrets;
    size_t secret_count;
    struct plan_secret_argument *secret_arguments;
    size_t secret_argument_count;
    const char *events_path; /* or NULL; the launcher opens it as `events_fd` */
    const char *report_path; /* or NULL */
    struct plan_host_user host_user;
    struct plan_manager manager;
    struct plan_join join;
    struct plan_container container;
    struct plan_scheduling scheduling;
    struct plan_host host;
};

extern const char *const role_names[ROLE_COUNT];
extern const char *const limit_names[LIMIT_COUNT];
extern const char *const tuned_names[TUNED_COUNT];

/* Fails the sandbox if the file is not a whole, valid plan. */
void plan_read(int fd, struct plan *plan);

/* The same from memory, into which the plan then points. */
void plan_parse(char *bytes, size_t size, struct plan *plan);

/* What the runtime is to do with the syscall: VERDICT_ bits. */
uint8_t plan_verdict_of(const struct plan *plan, uint32_t syscall);

/* The mount whose path the policy spells so, or NULL. */
const struct plan_mount *plan_mount_at(const struct plan *plan, const char *path);

/* Where the source of a mount or a secret is pinned, or NULL. */
const char *plan_pinned_path(const struct plan *plan, const char *source);

/* Why the policy does not allow the syscall, or NULL if it does. */
const struct plan_refusal *plan_refusal_of(const struct plan *plan, uint32_t syscall);

bool plan_has_mount(const struct plan *plan, enum mount_type type);
/* The first is about the kernel's file systems. A joined sandbox never has the second. */
bool plan_has_writable_mount(const struct plan *plan);
bool plan_has_writable_volume(const struct plan *plan);

/* Whether fs has work to do once the workload has ended: for a writable volume or plugin. */
bool plan_lets_fs_finish(const struct plan *plan);

static inline bool plan_has_egress(const struct plan *plan) {
    return plan->rule_count > 0 || plan->audit;
}

/* Whether anything but other workloads can be connected to. */
bool plan_reaches_outside(const struct plan *plan);
bool plan_dials_doors(const struct plan *plan);
bool plan_has_host_sockets(const struct plan *plan);

static inline bool plan_dials_unix_sockets(const struct plan *plan) {
    return plan_dials_doors(plan) || plan_has_host_sockets(plan);
}

/* Whether net hands sockets in to a runtime. */
bool plan_switches(const struct plan *plan);

/* Whether lwIP has anything to carry. */
bool plan_uses_stack(const struct plan *plan);

static inline bool plan_needs_carrier(const struct plan *plan) {
    return plan_uses_stack(plan) && !plan->tap.name;
}

static inline bool plan_needs_net(const struct plan *plan) {
    return plan->port_count > 0 || plan_has_egress(plan) || plan->door.name ||
           plan_has_host_sockets(plan);
}

/* Reads a numeric IPv4 or IPv6 address. */
bool address_parse(const char *text, struct address *address);
