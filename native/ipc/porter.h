/*
 * Under `engine: kvm`, a way to read and write files without an exit, which can cost more than the
 * copy. The runtime passes a thread's tray as a fifth argument of pread64 and pwrite64. When they
 * come back to back, the monitor starts a porter: a thread that polls the tray until it stays
 * empty.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum tray_state {
    TRAY_CLOSED,
    TRAY_OPEN,
    TRAY_FULL,    /* Only the runtime makes it so, from TRAY_OPEN. That releases the call. */
    TRAY_AWAITED, /* full, and the runtime sleeps on the state */
};

/* The porter's change of state releases the result. */
struct tray {
    _Atomic uint32_t state;
    uint32_t is_write;
    uint64_t fd;
    uint64_t address;
    uint64_t size;
    uint64_t offset;
    int64_t result;
};
