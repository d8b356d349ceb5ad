/* Who the process is. The sandbox has one user and one group, the caller's, and no capabilities. */
#include "requests.h"
#include "tables.h"
#include "text.h"

#include <linux/capability.h>

static const uint32_t unchanged = UINT32_MAX;

long sys_getpid(void) {
    return current_process()->pid;
}

/* Once the parent has ended, init has taken its place. */
long sys_getppid(void) {
    const struct process_record *record = current_process()->record;
    bool alive =
        record->parent.pid && process_status(record->parent_slot).word == record->parent.word;
    return alive && !tables()->processes[record->parent_slot].exited_tidily ? record->parent.pid
                                                                            : INIT_PID;
}

long sys_getpgrp(void) {
    return host(SYS_getpgid, 0);
}

long sys_getuid(void) {
    return shared->boot.uid;
}

long sys_geteuid(void) {
    return shared->boot.uid;
}

long sys_getgid(void) {
    return shared->boot.gid;
}

long sys_getegid(void) {
    return shared->boot.gid;
}

static long store_three(uint32_t id, guest_ptr real, guest_ptr effective, guest_ptr saved) {
    long result = copy_out(real, &id, sizeof id);
    result = result < 0 ? result : copy_out(effective, &id, sizeof id);
    return result < 0 ? result : copy_out(saved, &id, sizeof id);
}

long sys_getresuid(guest_ptr real, guest_ptr effective, guest_ptr saved) {
    return store_three(shared->boot.uid, real, effective, saved);
}

long sys_getresgid(guest_ptr real, guest_ptr effective, guest_ptr saved) {
    return store_three(shared->boot.gid, real, effective, saved);
}

long sys_getgroups(int size, guest_ptr list) {
    uint32_t count = shared->boot.group_count;
    if (size < 0 || (size > 0 && (uint32_t)size < count)) {
        return -EINVAL;
    }
    return size > 0 && copy_out(list, shared->boot.groups, count * sizeof(uint32_t)) < 0
               ? -EFAULT
               : (long)count;
}

/* For an ordinary user EPERM is Linux's answer too, so only root gets a message. */
static long refuse_change(void) {
    return shared->boot.uid == 0 ? unsupported("changing to another user or group", -EPERM)
                                 : -EPERM;
}

static long keep_identity(uint32_t own, uint32_t real, uint32_t effective, uint32_t saved) {
    bool same = (real == own || real == unchanged) &&
                (effective == own || effective == unchanged) &&
                (saved == own || saved == unchanged);
    return same ? 0 : refuse_change();
}

long sys_setresuid(uint32_t real, uint32_t effective, uint32_t saved) {
    return keep_identity(shared->boot.uid, real, effective, saved);
}

long sys_setresgid(uint32_t real, uint32_t effective, uint32_t saved) {
    return keep_identity(shared->boot.gid, real, effective, saved);
}

long sys_setreuid(uint32_t real, uint32_t effective) {
    return sys_setresuid(real, effective, unchanged);
}

long sys_setregid(uint32_t real, uint32_t effective) {
    return sys_setresgid(real, effective, unchanged);
}

long sys_setuid(uint32_t id) {
    return id == unchanged ? -EINVAL : sys_setresuid(id, id, id);
}

long sys_setgid(uint32_t id) {
    return id == unchanged ? -EINVAL : sys_setresgid(id, id, id);
}

/* These return the previous ID whether or not they succeed. */
long sys_setfsuid(uint32_t id) {
    sys_setresuid(id, id, id);
    return shared->boot.uid;
}

long sys_setfsgid(uint32_t id) {
    sys_setresgid(id, id, id);
    return shared->boot.gid;
}

long sys_setgroups(unsigned count, guest_ptr list) {
    uint32_t groups[MAX_GROUPS];
    if (shared->boot.uid != 0 || count != shared->boot.group_count) {
        return refuse_change();
    }
    if (copy_in(groups, list, count * sizeof *groups) < 0) {
        return -EFAULT;
    }
    return memcmp(groups, shared->boot.groups, count * sizeof *groups) == 0 ? 0 : refuse_change();
}

long sys_capget(guest_ptr header_address, guest_ptr sets) {
    static const struct __user_cap_data_struct none[2];
    struct __user_cap_header_struct header;
    if (copy_in(&header, header_address, sizeof header) < 0) {
        return -EFAULT;
    }
    bool old = header.version == _LINUX_CAPABILITY_VERSION_1;
    if (!old && header.version != _LINUX_CAPABILITY_VERSION_2 &&
        header.version != _LINUX_CAPABILITY_VERSION_3) {
        header.version = _LINUX_CAPABILITY_VERSION_3;
        long result = copy_out(header_address, &header.version, sizeof header.version);
        return result == 0 && sets ? -EINVAL : result;
    }
    if (sets && header.pid != 0 && (header.pid < 0 || host(SYS_kill, header.pid, 0) < 0)) {
        return header.pid < 0 ? -EINVAL : -ESRCH;
    }
    return copy_out_if_wanted(sets, none, old ? sizeof *none : sizeof none);
}
