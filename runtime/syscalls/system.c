/* The machine, and the process's limits on it. */
#include "clock.h"
#include "guest_rules.h"
#include "requests.h"
#include "tables.h"

long sys_uname(guest_ptr names) {
    return copy_out(names, &shared->boot.uname, sizeof shared->boot.uname);
}

long sys_sysinfo(guest_ptr address) {
    struct sysinfo info = shared->boot.sysinfo;
    info.uptime = clock_now(CLOCK_BOOTTIME) / NANOS_PER_SECOND + 1;
    return copy_out(address, &info, sizeof info);
}

/* The shared memory's addresses are the runtime's, and should not count against the program. */
static rlim_t beyond_shared_memory(rlim_t limit) {
    return limit > RLIM_INFINITY - sizeof *shared ? RLIM_INFINITY : limit + sizeof *shared;
}

/* The limits on descriptors and on core dumps are the runtime's own. The kernel keeps the rest. */
static long set_limit(unsigned resource, struct rlimit limit) {
    struct rlimit *current = &current_process()->record->limits[resource];
    if (limit.rlim_cur > limit.rlim_max) {
        return -EINVAL;
    }
    if (limit.rlim_max > current->rlim_max) {
        return -EPERM;
    }
    struct rlimit for_kernel = limit;
    if (resource == RLIMIT_AS) {
        for_kernel = (struct rlimit){beyond_shared_memory(limit.rlim_cur),
                                     beyond_shared_memory(limit.rlim_max)};
    }
    long result = filter_allows_prlimit64_argument1(resource)
                      ? host(SYS_prlimit64, 0, resource, &for_kernel)
                      : 0;
    if (result == 0) {
        *current = limit;
    }
    return result;
}

long sys_prlimit64(int pid, unsigned resource, guest_ptr new_limit, guest_ptr old_limit) {
    struct rlimit limit;
    if (new_limit && copy_in(&limit, new_limit, sizeof limit) < 0) {
        return -EFAULT;
    }
    if (pid != 0 && pid != current_process()->pid) {
        return process_find((uint32_t)pid) < 0 ? -ESRCH
                                               : unsupported("another process's limits", -EPERM);
    }
    if (resource >= RLIM_NLIMITS) {
        return -EINVAL;
    }
    struct rlimit previous = current_process()->record->limits[resource];
    long result = new_limit ? set_limit(resource, limit) : 0;
    return result < 0 ? result : copy_out_if_wanted(old_limit, &previous, sizeof previous);
}

long sys_getrlimit(unsigned resource, guest_ptr limit) {
    return limit ? sys_prlimit64(0, resource, 0, limit) : -EFAULT;
}

long sys_setrlimit(unsigned resource, guest_ptr limit) {
    return limit ? sys_prlimit64(0, resource, limit, 0) : -EFAULT;
}
