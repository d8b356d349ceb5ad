/* Random bytes. They all come from the kernel's generator, straight to the program's memory. */
#pragma once

#include "ipc/pinned_fds.h"
#include "tables.h"
#include "thread.h"

enum {
    ENTROPY_BITS = 256 /* What Linux says of its generator at all times, once that is seeded. */
};

/* Returns the count, which a signal can cut short, or -errno. */
static inline long random_fill(guest_ptr to, size_t size) {
    bool has_device = !runs_in_vm && !shared->boot.switches;
    return has_device ? host(SYS_pread64, RANDOM_FD, to, size, 0)
                      : host(SYS_getrandom, to, size, 0);
}
