/*
 * The compiled policy, as docs/internals/plan.md describes it. The launcher and each service read
 * it, so every trusted process has a private copy that never changes. A live update makes another.
 *
 * `struct plan`, the structs in it and their enumerations come from policies/plan_records.yaml.
 */
#pragma once

#include "ipc/pinned_fds.h"
#include "plan_structs.h"

#include <string.h>

/* A source that a guest could replace with a link. No link is followed on the way to `real_path`.
 */
struct plan_pin {
    const char *source;
    const char *real_path;
};

/* Whether it shows a path of the host, with its owners and its special files. */
static inline bool mount_shows_host(const struct plan_mount *mount) {
    return mount->type == MOUNT_HOST || mount->type == MOUNT_OVERLAY;
}

/* Whether its files are kept by fs or a plugin, and not by the host's kernel. */
static inline bool mount_is_stored(const struct plan_mount *mount) {
    return mount->type == MOUNT_EXT2 || mount->type == MOUNT_PLUGIN;
}

/*
 * Whether the folders in it that only lead to other mounts are read-only. A host's /var/tmp
 * outlasts a reboot, so what is written beside a mount there is meant to last.
 */
static inline bool mount_guards_passages(const struct plan_mount *mount) {
    return mount->type == MOUNT_TMPFS && strcmp(mount->path, "/var/tmp") == 0;
}

static inline bool mount_is_layered(const struct plan_mount *mount) {
    return mount->type == MOUNT_OVERLAY || mount->type == MOUNT_IMAGE;
}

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

/* The standard streams, and after them the descriptors that were passed. */
static inline int plan_stream_count(const struct plan *plan) {
    return STREAM_COUNT + (int)plan->passed_fd_count;
}

/* Under which number the launcher and the services hold a stream. */
static inline int plan_stream_descriptor(const struct plan *plan, int stream) {
    return stream < STREAM_COUNT ? stream : plan->passed_fds[stream - STREAM_COUNT];
}

/* Adds those numbers to a list with room for MAX_CALLER_STREAMS, and returns its new end. */
static inline int *plan_list_streams(const struct plan *plan, int *list) {
    for (int stream = 0; stream < plan_stream_count(plan); stream++) {
        *list++ = plan_stream_descriptor(plan, stream);
    }
    return list;
}

static inline bool plan_is_real_time(const struct plan *plan) {
    return plan->scheduling.policy == SCHEDULING_FIFO || plan->scheduling.policy == SCHEDULING_RR;
}

bool plan_has_mount(const struct plan *plan, enum mount_type type);
/* The first is about the kernel's file systems. A joined sandbox never has the second. */
bool plan_has_writable_mount(const struct plan *plan);
bool plan_has_writable_volume(const struct plan *plan);

/* Whether a manager has started it. A joined sandbox has no socket to that. */
static inline bool plan_is_managed(const struct plan *plan) {
    return plan->manager.is_set || plan->join.is_set;
}

/*
 * Whether the runtime keeps the mount's files in the guest's memory. Under a manager the kernel
 * keeps them, since other sandboxes join the workload there, and may not share its memory.
 */
bool plan_keeps_private(const struct plan *plan, const struct plan_mount *mount);
/* The same for any mount that can be written. */
bool plan_has_private_files(const struct plan *plan);

/* Whether fs has work to do once the workload has ended: for a writable volume or plugin. */
bool plan_lets_fs_finish(const struct plan *plan);

static inline bool plan_has_egress(const struct plan *plan) {
    return plan->rule_count > 0 || plan->gateway.host_count > 0 || plan->audit;
}

/* Whether anything but other workloads and the gateway can be connected to. */
bool plan_reaches_outside(const struct plan *plan);
bool plan_dials_peers(const struct plan *plan);
bool plan_has_host_sockets(const struct plan *plan);

/* Whether the host can reach a socket that the workload binds. */
bool plan_binds_host_sockets(const struct plan *plan);

static inline bool plan_dials_unix_sockets(const struct plan *plan) {
    return plan_dials_peers(plan) || plan_has_host_sockets(plan);
}

/* Whether net hands sockets in to a runtime. */
bool plan_switches(const struct plan *plan);

/* Whether lwIP has anything to carry. */
bool plan_uses_stack(const struct plan *plan);

static inline bool plan_needs_nat(const struct plan *plan) {
    return plan_uses_stack(plan) && !plan->tap.name;
}

static inline bool plan_needs_net(const struct plan *plan) {
    return plan->port_count > 0 || plan_has_egress(plan) || plan->peer_socket.name ||
           plan_has_host_sockets(plan);
}

/* Reads a numeric IPv4 or IPv6 address. */
bool address_parse(const char *text, struct address *address);

/* The name of the peer socket that leads to this very sandbox, or to the one that it has joined. */
static inline const char *plan_own_peer_socket(const struct plan *plan) {
    return plan->peer_socket.own_name ? plan->peer_socket.own_name : plan->peer_socket.name;
}
