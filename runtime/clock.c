#include "clock.h"

#include "host.h"
#include "ipc/cpu_clocks.h"
#include "stubs.h"
#include "text.h"
#include "thread.h"

#include <elf.h>

typedef int clock_reader(clockid_t clock, struct timespec *time);

static uintptr_t vdso_image;
static clock_reader *_Atomic reader;

void clock_use_vdso(uintptr_t image) {
    vdso_image = image;
}

static int read_by_syscall(clockid_t clock, struct timespec *time) {
    return (int)host(SYS_clock_gettime, clock, time);
}

long clock_read(clockid_t clock, struct timespec *time) {
    if (clock >= 0 || clock & PER_THREAD_CLOCK) {
        return read_by_syscall(clock, time);
    }
    int owner = cpu_clock_owner(clock);
    if (owner == 0 || owner == current_process()->pid || owner == current_thread()->tid) {
        return read_by_syscall(cpu_clock_of(0, cpu_clock_kind(clock)), time);
    }
    long nanos = core_read_cpu_clock(owner, cpu_clock_kind(clock));
    *time = timespec_from(nanos < 0 ? 0 : nanos);
    return nanos < 0 ? nanos : 0;
}

/* The vDSO is mapped whole, with its section headers, and linked at address 0. */
static clock_reader *find_reader(void) {
    static const char wanted[] = "__vdso_clock_gettime";
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)vdso_image;
    for (int i = 0; header && i < header->e_shnum; i++) {
        const Elf64_Shdr *sections = (const Elf64_Shdr *)(vdso_image + header->e_shoff);
        if (sections[i].sh_type != SHT_DYNSYM) {
            continue;
        }
        const Elf64_Sym *symbols = (const Elf64_Sym *)(vdso_image + sections[i].sh_offset);
        const char *names = (const char *)(vdso_image + sections[sections[i].sh_link].sh_offset);
        for (size_t j = 0; j < sections[i].sh_size / sizeof *symbols; j++) {
            if (memcmp(names + symbols[j].st_name, wanted, sizeof wanted) == 0) {
                return (clock_reader *)(vdso_image + symbols[j].st_value);
            }
        }
    }
    return read_by_syscall;
}

int64_t clock_now(clockid_t clock) {
    if (!atomic_load_explicit(&reader, memory_order_relaxed)) {
        reader = find_reader();
    }
    struct timespec now = {0};
    if (clock < 0) {
        clock_read(clock, &now);
    } else {
        reader(clock, &now);
    }
    return nanos_from(now.tv_sec, now.tv_nsec);
}

int64_t nanos_from(int64_t seconds, int64_t nanos) {
    int64_t total;
    if (__builtin_mul_overflow(seconds, NANOS_PER_SECOND, &total) ||
        __builtin_add_overflow(total, nanos, &total)) {
        return NO_DEADLINE;
    }
    return total;
}

int64_t deadline_after(int64_t nanos) {
    int64_t deadline = 0; /* long past, for a caller that does not want to wait */
    if (nanos != 0 && __builtin_add_overflow(clock_now(CLOCK_MONOTONIC), nanos, &deadline)) {
        return NO_DEADLINE;
    }
    return deadline;
}

int64_t time_until(int64_t deadline) {
    int64_t left = deadline ? deadline - clock_now(CLOCK_MONOTONIC) : 0;
    return left > 0 ? left : 0;
}

struct timespec timespec_from(int64_t nanos) {
    return (struct timespec){nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND};
}

struct timeval timeval_from(int64_t nanos) {
    return (struct timeval){nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND / 1000};
}

int64_t read_timespec(guest_ptr address) {
    struct timespec time;
    if (copy_in(&time, address, sizeof time) < 0) {
        return -EFAULT;
    }
    if (time.tv_sec < 0 || time.tv_nsec < 0 || time.tv_nsec >= NANOS_PER_SECOND) {
        return -EINVAL;
    }
    return nanos_from(time.tv_sec, time.tv_nsec);
}
