#include "process/credentials.h"

#include "process/slots.h"
#include "text.h"

#include <linux/capability.h>

/* -1 if the process is unknown, or all processes have one user. */
static int slot_of(int pid) {
    return identities_vary(&shared->boot.identities) ? process_find_even_dead(pid) : -1;
}

struct identity identity_of_process(int pid) {
    int slot = slot_of(pid);
    if (slot < 0) {
        return (struct identity){shared->boot.uid, shared->boot.gid};
    }
    const struct credentials *found = &shared->credentials[slot];
    return (struct identity){found->user.effective, found->group.effective};
}

bool credentials_include_group(uint32_t group) {
    const struct credentials *own = current_credentials();
    bool is_member = own->group.effective == group;
    for (uint32_t i = 0; i < own->group_count; i++) {
        is_member |= own->groups[i] == group;
    }
    return is_member;
}

bool credentials_permit(struct identity owner, uint32_t mode, uint32_t wanted) {
    if (current_credentials()->user.effective == owner.uid) {
        mode >>= 6;
    } else if (credentials_include_group(owner.gid)) {
        mode >>= 3;
    }
    return is_superuser() || (mode & wanted) == wanted;
}

bool credentials_may_control(int pid) {
    int slot = slot_of(pid);
    if (slot < 0 || is_superuser()) {
        return true;
    }
    struct id_set target = shared->credentials[slot].user;
    struct id_set own = current_credentials()->user;
    return own.real == target.real || own.real == target.saved || own.effective == target.real ||
           own.effective == target.saved;
}

void credentials_name_sender(siginfo_t *info) {
    bool has_sender = info->si_code == SI_USER || info->si_code == SI_TKILL ||
                      (info->si_signo == SIGCHLD && info->si_code > 0);
    if (!has_sender) {
        return;
    }
    int slot = shared->boot.identities.count > 0 ? slot_of(info->si_pid) : -1;
    info->si_uid = slot < 0 ? shared->boot.uid : shared->credentials[slot].user.real;
    if (info->si_pid == shared->boot.core_pid) {
        info->si_pid = INIT_PID;
    }
}

/* With nobody to change to, root has no capabilities either. */
static bool has_capabilities(void) {
    return identities_vary(&shared->boot.identities);
}

bool credentials_may_take_any(bool group) {
    uint32_t needed = 1U << (group ? CAP_SETGID : CAP_SETUID);
    return has_capabilities() ? current_credentials()->effective_capabilities & needed
                              : is_superuser();
}

static bool includes_root(struct id_set user) {
    return user.real == 0 || user.effective == 0 || user.saved == 0;
}

void credentials_follow_user(struct id_set before) {
    struct credentials *own = current_credentials();
    if (includes_root(before) && !includes_root(own->user) && !own->keeps_capabilities) {
        own->permitted_capabilities = own->effective_capabilities = 0;
    }
    if ((before.effective == 0) != (own->user.effective == 0)) {
        own->effective_capabilities = own->user.effective == 0 ? own->permitted_capabilities : 0;
    }
}

static void reset_capabilities(struct credentials *process) {
    /* Anyone may bind any port here, but servers fail unless they can keep the right to. */
    uint32_t roots = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_NET_BIND_SERVICE;
    uint32_t all = has_capabilities() ? roots : 0;
    process->permitted_capabilities = includes_root(process->user) ? all : 0;
    process->effective_capabilities = process->user.effective == 0 ? all : 0;
    process->keeps_capabilities = false;
}

void credentials_start(uint32_t slot) {
    const struct boot *boot = &shared->boot;
    struct credentials *first = &shared->credentials[slot];
    first->user = (struct id_set){boot->uid, boot->uid, boot->uid, boot->uid};
    first->group = (struct id_set){boot->gid, boot->gid, boot->gid, boot->gid};
    first->group_count = boot->group_count;
    memcpy(first->groups, boot->groups, sizeof first->groups);
    reset_capabilities(first);
}

void credentials_copy(uint32_t from_slot, uint32_t to_slot) {
    shared->credentials[to_slot] = shared->credentials[from_slot];
}

void credentials_after_exec(void) {
    struct credentials *own = current_credentials();
    own->user.saved = own->user.file = own->user.effective;
    own->group.saved = own->group.file = own->group.effective;
    reset_capabilities(own);
}
