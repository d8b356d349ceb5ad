/* Who the process is. It can be any of the policy's users, or anybody if it starts as root, and has
 * no other capability. */
#include "process/credentials.h"
#include "process/slots.h"
#include "requests.h"
#include "signals/signals.h"
#include "tables.h"
#include "text.h"

#include <linux/capability.h>

static const uint32_t unchanged = UINT32_MAX;

long sys_getuid(void) {
    return current_credentials()->user.real;
}

long sys_geteuid(void) {
    return current_credentials()->user.effective;
}

long sys_getgid(void) {
    return current_credentials()->group.real;
}

long sys_getegid(void) {
    return current_credentials()->group.effective;
}

static long store_three(struct id_set ids, guest_ptr real, guest_ptr effective, guest_ptr saved) {
    long result = copy_out(real, &ids.real, sizeof ids.real);
    result = result < 0 ? result : copy_out(effective, &ids.effective, sizeof ids.effective);
    return result < 0 ? result : copy_out(saved, &ids.saved, sizeof ids.saved);
}

long sys_getresuid(guest_ptr real, guest_ptr effective, guest_ptr saved) {
    return store_three(current_credentials()->user, real, effective, saved);
}

long sys_getresgid(guest_ptr real, guest_ptr effective, guest_ptr saved) {
    return store_three(current_credentials()->group, real, effective, saved);
}

long sys_getgroups(int size, guest_ptr list) {
    const struct credentials *own = current_credentials();
    uint32_t count = own->group_count;
    if (size < 0 || (size > 0 && (uint32_t)size < count)) {
        return -EINVAL;
    }
    return size > 0 && copy_out(list, own->groups, count * sizeof(uint32_t)) < 0 ? -EFAULT
                                                                                 : (long)count;
}

long sys_setgroups(unsigned count, guest_ptr list) {
    struct credentials *own = current_credentials();
    uint32_t groups[MAX_GROUPS];
    if (!credentials_may_take_any(true) || count > MAX_GROUPS) {
        return credentials_may_take_any(true) ? -EINVAL : -EPERM;
    }
    if (copy_in(groups, list, count * sizeof *groups) < 0) {
        return -EFAULT;
    }
    memcpy(own->groups, groups, count * sizeof *groups);
    own->group_count = count;
    return 0;
}

/* Users and groups follow the same rules. Each function below takes which of the two to change. */
static struct id_set *ids_of(bool group) {
    return group ? &current_credentials()->group : &current_credentials()->user;
}

static bool may_take(bool group, uint32_t id) {
    const struct id_set *ids = ids_of(group);
    if (id == unchanged || id == ids->real || id == ids->effective || id == ids->saved) {
        return true;
    }
    const struct identities *known = &shared->boot.identities;
    bool is_listed = identities_are_open(known) || identities_have(known, group, id);
    if (credentials_may_take_any(group) && !is_listed) {
        char digits[16];
        struct text text = text_in(digits, sizeof digits);
        text_add_number(&text, id, 10);
        report(REPORT_NO_USER, digits);
    }
    return credentials_may_take_any(group) && is_listed;
}

static long set_three(bool group, uint32_t real, uint32_t effective, uint32_t saved) {
    struct id_set *ids = ids_of(group);
    if (!may_take(group, real) || !may_take(group, effective) || !may_take(group, saved)) {
        return -EPERM;
    }
    struct id_set before = current_credentials()->user;
    ids->real = real == unchanged ? ids->real : real;
    ids->saved = saved == unchanged ? ids->saved : saved;
    ids->file = ids->effective = effective == unchanged ? ids->effective : effective;
    credentials_follow_user(before);
    return 0;
}

static long set_two(bool group, uint32_t real, uint32_t effective) {
    struct id_set ids = *ids_of(group);
    if (!credentials_may_take_any(group) && real != unchanged && real != ids.real &&
        real != ids.effective) {
        return -EPERM;
    }
    bool saves = real != unchanged || (effective != unchanged && effective != ids.real);
    uint32_t new_effective = effective == unchanged ? ids.effective : effective;
    return set_three(group, real, effective, saves ? new_effective : unchanged);
}

static long set_one(bool group, uint32_t id) {
    struct id_set ids = *ids_of(group);
    if (id == unchanged) {
        return -EINVAL;
    }
    if (credentials_may_take_any(group)) {
        return set_three(group, id, id, id);
    }
    return id == ids.real || id == ids.saved ? set_three(group, unchanged, id, unchanged) : -EPERM;
}

/* Returns the previous ID whether or not it succeeds. */
static long set_for_files(bool group, uint32_t id) {
    uint32_t previous = ids_of(group)->file;
    if (id != unchanged && may_take(group, id)) {
        ids_of(group)->file = id;
    }
    return previous;
}

long sys_setresuid(uint32_t real, uint32_t effective, uint32_t saved) {
    return set_three(false, real, effective, saved);
}

long sys_setresgid(uint32_t real, uint32_t effective, uint32_t saved) {
    return set_three(true, real, effective, saved);
}

long sys_setreuid(uint32_t real, uint32_t effective) {
    return set_two(false, real, effective);
}

long sys_setregid(uint32_t real, uint32_t effective) {
    return set_two(true, real, effective);
}

long sys_setuid(uint32_t id) {
    return set_one(false, id);
}

long sys_setgid(uint32_t id) {
    return set_one(true, id);
}

long sys_setfsuid(uint32_t id) {
    return set_for_files(false, id);
}

long sys_setfsgid(uint32_t id) {
    return set_for_files(true, id);
}

/* Returns how many words each set has. A header of an unknown version is given ours. */
static long read_capability_header(guest_ptr address, struct __user_cap_header_struct *header) {
    if (copy_in(header, address, sizeof *header) < 0) {
        return -EFAULT;
    }
    if (header->version == _LINUX_CAPABILITY_VERSION_1) {
        return _LINUX_CAPABILITY_U32S_1;
    }
    if (header->version == _LINUX_CAPABILITY_VERSION_2 ||
        header->version == _LINUX_CAPABILITY_VERSION_3) {
        return _LINUX_CAPABILITY_U32S_3;
    }
    header->version = _LINUX_CAPABILITY_VERSION_3;
    return copy_out(address, &header->version, sizeof header->version) < 0 ? -EFAULT : -EINVAL;
}

long sys_capget(guest_ptr header_address, guest_ptr sets) {
    struct __user_cap_header_struct header;
    long words = read_capability_header(header_address, &header);
    if (words < 0 || !sets) {
        return words == -EFAULT || sets ? words : 0;
    }
    if (header.pid != 0 && (header.pid < 0 || process_signal(header.pid, 0) < 0)) {
        return header.pid < 0 ? -EINVAL : -ESRCH;
    }
    const struct thread_record *thread = header.pid ? thread_find(header.pid) : NULL;
    struct __user_cap_data_struct answer[_LINUX_CAPABILITY_U32S_3] = {0};
    if (thread || !header.pid) {
        const struct credentials *found =
            thread ? &shared->credentials[thread->process] : current_credentials();
        answer[0].effective = found->effective_capabilities;
        answer[0].permitted = found->permitted_capabilities;
    }
    return copy_out(sets, answer, (size_t)words * sizeof *answer);
}

long sys_capset(guest_ptr header_address, guest_ptr guest_sets) {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    long words = read_capability_header(header_address, &header);
    long result = words < 0 ? words : copy_in(sets, guest_sets, (size_t)words * sizeof *sets);
    if (result < 0) {
        return result;
    }
    bool is_own = header.pid == 0 || header.pid == current_thread()->tid;
    struct credentials *own = current_credentials();
    if (!is_own || sets[0].permitted & ~own->permitted_capabilities ||
        sets[0].effective & ~sets[0].permitted || sets[0].inheritable || sets[1].permitted ||
        sets[1].effective || sets[1].inheritable) {
        return -EPERM;
    }
    own->permitted_capabilities = sets[0].permitted;
    own->effective_capabilities = sets[0].effective;
    return 0;
}
