#include "files/porter.h"

#include "ipc/cpu.h"

#include <linux/futex.h>

enum {
    LARGEST_PART = 256 * 1024 /* An exit is little beside a larger one. */
};

/* Gives an error if the caller is to make the call itself, and so get its signal too. */
static long carry(struct tray *tray) {
    uint32_t state = TRAY_OPEN;
    if (!atomic_compare_exchange_strong(&tray->state, &state, TRAY_FULL)) {
        return -EAGAIN;
    }
    uint64_t start = cpu_ticks();
    while (tray->state == TRAY_FULL &&
           cpu_ticks() - start < 4 * (uint64_t)shared->boot.spin_ticks) {
        cpu_relax();
    }
    state = TRAY_FULL;
    atomic_compare_exchange_strong(&tray->state, &state, TRAY_AWAITED);
    while (tray->state == TRAY_AWAITED) {
        host(SYS_futex, &tray->state, FUTEX_WAIT_PRIVATE, TRAY_AWAITED);
    }
    return tray->result;
}

long porter_transfer(const struct description *description, long number, int fd,
                     struct segment part, int64_t offset) {
    struct tray *tray = &current_thread()->tray;
    /* The child of a vfork has descriptors of its own, which its parent's porter does not see. */
    bool suits = part.size <= LARGEST_PART && !(description->flags & O_DIRECT) &&
                 shared->boot.cpu_count > 1 && !current_process()->borrows_memory;
    if (suits && tray->state == TRAY_OPEN) {
        tray->is_write = number == SYS_pwrite64;
        tray->fd = (uint64_t)fd;
        tray->address = part.address;
        tray->size = part.size;
        tray->offset = (uint64_t)offset;
        long result = carry(tray);
        if (result >= 0) {
            return result;
        }
    }
    return host(number, fd, part.address, part.size, offset, suits ? tray : NULL);
}
