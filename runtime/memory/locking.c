#include "memory/locking.h"

#include "memory/ranges.h"
#include "tables.h"
#include "thread.h"

#include <sys/mman.h>

/* The kernel stops at a page that it cannot bring in, which mlockall has to pass over. */
static void bring_in(uintptr_t address, size_t size) {
    for (size_t step = size; size > 0;) {
        bool is_done = host(SYS_mlock2, address, step, 0) == 0;
        if (!is_done && step > PAGE_BYTES) {
            step = page_floor(step / 2);
        } else {
            address += step;
            size -= step;
            step = smaller(is_done ? 2 * step : step, size);
        }
    }
}

/* Only the limit makes the first call fail. */
static long lock_range(uintptr_t address, size_t size, bool brings_in) {
    long result = host(SYS_mlock2, address, size, MLOCK_ONFAULT);
    if (result == 0 && brings_in) {
        bring_in(address, size);
    }
    return result;
}

long locking_cover_new_mapping(long start, size_t size, int protection) {
    int flags = current_process()->locks_future;
    if (!flags || is_error(start)) {
        return start;
    }
    bool brings_in = !(flags & MCL_ONFAULT) && protection != PROT_NONE;
    if (lock_range((uintptr_t)start, page_ceiling(size), brings_in) < 0) {
        host(SYS_munmap, start, size);
        return -EAGAIN;
    }
    return start;
}

static long add_size(uintptr_t address, size_t size, void *total) {
    (void)address;
    *(size_t *)total += size;
    return 0;
}

/* Another thread may have unmapped part of the range meanwhile. */
static long lock_found(uintptr_t address, size_t size, void *flags) {
    long result = lock_range(address, size, !(*(const int *)flags & MCL_ONFAULT));
    return result < 0 && range_is_mapped(address, size) ? result : 0;
}

static long unlock_found(uintptr_t address, size_t size, void *unused) {
    (void)unused;
    host(SYS_munlock, address, size);
    return 0;
}

long sys_mlockall(int flags) {
    struct process *process = current_process();
    rlim_t limit = process->record->limits[RLIMIT_MEMLOCK].rlim_cur;
    size_t total = 0;
    if (!(flags & (MCL_CURRENT | MCL_FUTURE)) ||
        flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) {
        return -EINVAL;
    }
    if (limit == 0) {
        return -EPERM;
    }
    if (flags & MCL_CURRENT) {
        ranges_visit_mapped(add_size, &total);
    }
    if (total > limit) {
        return -ENOMEM;
    }
    process->locks_future = flags & MCL_FUTURE ? flags : 0;
    return flags & MCL_CURRENT ? ranges_visit_mapped(lock_found, &flags) : 0;
}

long sys_munlockall(void) {
    current_process()->locks_future = 0;
    return ranges_visit_mapped(unlock_found, NULL);
}

long sys_mlock(uintptr_t address, size_t size) {
    return host(SYS_mlock2, address, size, 0);
}
