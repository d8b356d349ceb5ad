/* What the launcher and the services ask of a plan that has been read. */
#include "lib/plan/plan.h"

#include <string.h>

const struct plan_refusal *plan_refusal_of(const struct plan *plan, uint32_t syscall) {
    for (size_t i = 0; i < plan->refusal_count && syscall < SYSCALL_LIMIT; i++) {
        if (bitmap_has(plan->refusals[i].syscalls, syscall)) {
            return &plan->refusals[i];
        }
    }
    return NULL;
}

static size_t count_peer_rules(const struct plan *plan) {
    size_t count = 0;
    for (size_t i = 0; i < plan->rule_count; i++) {
        if (plan->rules[i].kind == RULE_PEER) {
            count++;
        }
    }
    return count;
}

bool plan_reaches_outside(const struct plan *plan) {
    return plan->audit || count_peer_rules(plan) < plan->rule_count;
}

bool plan_switches(const struct plan *plan) {
    return plan->engine == ENGINE_USERSPACE && plan->network_mode == NETWORK_SWITCH &&
           plan_needs_net(plan);
}

bool plan_uses_stack(const struct plan *plan) {
    return plan->network_mode == NETWORK_STACK &&
           (plan->port_count > 0 || plan_reaches_outside(plan));
}

bool plan_has_host_sockets(const struct plan *plan) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].sockets) {
            return true;
        }
    }
    return false;
}

bool plan_binds_host_sockets(const struct plan *plan) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].sockets && plan->mounts[i].writable) {
            return true;
        }
    }
    return false;
}

bool plan_dials_peers(const struct plan *plan) {
    return plan->peer_socket.name &&
           (plan->peer_socket.joins || plan->audit || count_peer_rules(plan) > 0);
}

uint8_t plan_verdict_of(const struct plan *plan, uint32_t syscall) {
    const struct plan_refusal *refusal = plan_refusal_of(plan, syscall);
    if (refusal) {
        return VERDICT_REFUSED | (refusal->by_name ? VERDICT_BY_NAME : 0) |
               (refusal->enforced ? 0 : VERDICT_AUDITED);
    }
    for (size_t i = 0; i < plan->condition_count; i++) {
        if (plan->conditions[i].syscall == syscall) {
            return VERDICT_CONDITIONAL | (plan->audit ? VERDICT_AUDITED : 0);
        }
    }
    return 0;
}

const struct plan_mount *plan_mount_at(const struct plan *plan, const char *path) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (strcmp(plan->mounts[i].path, path) == 0) {
            return &plan->mounts[i];
        }
    }
    return NULL;
}

const char *plan_pinned_path(const struct plan *plan, const char *source) {
    for (size_t i = 0; i < plan->pin_count; i++) {
        if (strcmp(plan->pins[i].source, source) == 0) {
            return plan->pins[i].real_path;
        }
    }
    return NULL;
}

bool plan_has_mount(const struct plan *plan, enum mount_type type) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].type == type) {
            return true;
        }
    }
    return false;
}

static bool has_writable(const struct plan *plan, bool stored) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].writable && mount_is_stored(&plan->mounts[i]) == stored) {
            return true;
        }
    }
    return false;
}

bool plan_has_writable_mount(const struct plan *plan) {
    return has_writable(plan, false);
}

bool plan_keeps_private(const struct plan *plan, const struct plan_mount *mount) {
    if (plan->engine == ENGINE_HOST) {
        return false;
    }
    bool is_scratch = mount->type == MOUNT_TMPFS || (mount_is_layered(mount) && mount->writable);
    return mount->type == MOUNT_DEV || (is_scratch && !plan_is_managed(plan));
}

bool plan_has_private_files(const struct plan *plan) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (plan->mounts[i].writable && plan_keeps_private(plan, &plan->mounts[i])) {
            return true;
        }
    }
    return false;
}

bool plan_has_writable_volume(const struct plan *plan) {
    for (size_t i = 0; i < plan->mount_count && !plan->join.is_set; i++) {
        if (plan->mounts[i].writable && plan->mounts[i].type == MOUNT_EXT2) {
            return true;
        }
    }
    return false;
}

bool plan_lets_fs_finish(const struct plan *plan) {
    return !plan->join.is_set && has_writable(plan, true);
}
