/* The machine, and the process's limits on it. */
#include "clock.h"
#include "guest_rules.h"
#include "process/credentials.h"
#include "process/persona.h"
#include "random.h"
#include "requests.h"
#include "tables.h"
#include "text.h"

#include <linux/random.h>

long sys_uname(guest_ptr names) {
    struct utsname answer = shared->boot.uname;
    if ((current_persona() & PER_MASK) == PER_LINUX32) {
        memset(answer.machine, 0, sizeof answer.machine);
        memcpy(answer.machine, "i686", sizeof "i686");
    }
    return copy_out(names, &answer, sizeof answer);
}

long sys_personality(uint32_t persona) {
    uint32_t previous = current_persona();
    if (persona == UINT32_MAX) {
        return previous;
    }
    if (persona & (READ_IMPLIES_EXEC | ADDR_COMPAT_LAYOUT | UNAME26)) {
        return unsupported("READ_IMPLIES_EXEC, ADDR_COMPAT_LAYOUT and UNAME26", -EINVAL);
    }
    current_thread()->record->persona = persona;
    return previous;
}

long sys_sysinfo(guest_ptr address) {
    struct sysinfo info = shared->boot.sysinfo;
    info.uptime = clock_now(CLOCK_BOOTTIME) / NANOS_PER_SECOND + 1;
    return copy_out(address, &info, sizeof info);
}

/* The launcher has waited for the generator, and from then on the flags make no difference. */
long sys_getrandom(guest_ptr to, size_t size, unsigned flags) {
    const size_t longest_read = 0x7ffff000;
    const unsigned sources = GRND_RANDOM | GRND_INSECURE;
    if (flags & ~(GRND_NONBLOCK | sources) || (flags & sources) == sources) {
        return -EINVAL;
    }
    return random_fill(to, smaller(size, longest_read));
}

/* The shared memory's addresses are the runtime's, and should not count against the program. Only
 * the caller's own hard limit cannot make room for them. */
static rlim_t beyond_shared_memory(rlim_t limit) {
    rlim_t ceiling = shared->boot.limits[RLIMIT_AS].rlim_max;
    return limit + smaller(areas.size, ceiling - limit);
}

/* The limits on descriptors and on core dumps are the runtime's own. The kernel keeps the rest. */
static long set_limit(struct process_record *record, unsigned resource, struct rlimit limit) {
    struct rlimit *current = &record->limits[resource];
    if (limit.rlim_cur > limit.rlim_max) {
        return -EINVAL;
    }
    if (limit.rlim_max > current->rlim_max) {
        return -EPERM;
    }
    bool is_kernels = filter_allows_prlimit64_argument1(resource);
    if (is_kernels && record != current_process()->record) {
        return unsupported(
            "changing another process's limits, except RLIMIT_NOFILE and RLIMIT_CORE", -EPERM);
    }
    struct rlimit for_kernel = limit;
    if (resource == RLIMIT_AS) {
        for_kernel = (struct rlimit){beyond_shared_memory(limit.rlim_cur),
                                     beyond_shared_memory(limit.rlim_max)};
    }
    long result = is_kernels ? host(SYS_prlimit64, 0, resource, &for_kernel) : 0;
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
    struct process_record *record = current_process()->record;
    if (pid != 0 && pid != current_process()->pid) {
        int slot = pid == shared->housekeeper_pid ? -1 : process_find((uint32_t)pid);
        if (slot < 0 || !credentials_may_control(pid)) {
            return slot < 0 ? -ESRCH : -EPERM;
        }
        record = process_record_at(slot);
    }
    if (resource >= RLIM_NLIMITS) {
        return -EINVAL;
    }
    struct rlimit previous = record->limits[resource];
    long result = new_limit ? set_limit(record, resource, limit) : 0;
    return result < 0 ? result : copy_out_if_wanted(old_limit, &previous, sizeof previous);
}

long sys_getrlimit(unsigned resource, guest_ptr limit) {
    return limit ? sys_prlimit64(0, resource, 0, limit) : -EFAULT;
}

long sys_setrlimit(unsigned resource, guest_ptr limit) {
    return limit ? sys_prlimit64(0, resource, limit, 0) : -EFAULT;
}
