#include "process/credentials.h"

#include "process/slots.h"
#include "text.h"

static const struct credentials *credentials_of(int pid) {
    int slot = shared->boot.identities.count > 1 ? process_find_even_dead(pid) : -1;
    return slot < 0 ? NULL : &shared->credentials[slot];
}

struct identity identity_of_process(int pid) {
    const struct credentials *found = credentials_of(pid);
    return found ? (struct identity){found->user.effective, found->group.effective}
                 : (struct identity){shared->boot.uid, shared->boot.gid};
}

bool credentials_permit(struct identity owner, uint32_t mode, uint32_t wanted) {
    const struct credentials *own = current_credentials();
    bool is_member = own->group.effective == owner.gid;
    for (uint32_t i = 0; i < own->group_count; i++) {
        is_member |= own->groups[i] == owner.gid;
    }
    if (own->user.effective == owner.uid) {
        mode >>= 6;
    } else if (is_member) {
        mode >>= 3;
    }
    return is_superuser() || (mode & wanted) == wanted;
}

bool credentials_may_control(int pid) {
    const struct credentials *target = credentials_of(pid);
    struct id_set own = current_credentials()->user;
    return !target || is_superuser() || own.real == target->user.real ||
           own.real == target->user.saved || own.effective == target->user.real ||
           own.effective == target->user.saved;
}

void credentials_name_sender(siginfo_t *info) {
    bool has_sender = info->si_code == SI_USER || info->si_code == SI_TKILL ||
                      (info->si_signo == SIGCHLD && info->si_code > 0);
    if (has_sender && shared->boot.identities.count > 0) {
        const struct credentials *sender = credentials_of(info->si_pid);
        info->si_uid = sender ? sender->user.real : shared->boot.uid;
    }
}

void credentials_start(uint32_t slot) {
    const struct boot *boot = &shared->boot;
    struct credentials *first = &shared->credentials[slot];
    first->user = (struct id_set){boot->uid, boot->uid, boot->uid, boot->uid};
    first->group = (struct id_set){boot->gid, boot->gid, boot->gid, boot->gid};
    first->group_count = boot->group_count;
    memcpy(first->groups, boot->groups, sizeof first->groups);
}

void credentials_copy(uint32_t from_slot, uint32_t to_slot) {
    shared->credentials[to_slot] = shared->credentials[from_slot];
}

void credentials_after_exec(void) {
    struct credentials *own = current_credentials();
    own->user.saved = own->user.file = own->user.effective;
    own->group.saved = own->group.file = own->group.effective;
}
