/*
 * Runs parts of the kvm monitor in an ordinary process, without /dev/kvm.
 *
 * The harness takes the place of entry.S, the monitor's one way to the kernel. KVM's ioctls succeed
 * and do nothing. The guest's addresses include the sanitisers' own memory, so a memory call is
 * made only inside a window, and gives ENOMEM elsewhere. One that leaves the guest's part is a
 * finding.
 */
#pragma once

#include "kvm/thread.h"

enum {
    WINDOW_PAGES = 32,
    WINDOW_SIZE = WINDOW_PAGES * PAGE_BYTES,
    MAPPED_FILE_FD = 100, /* a file of two pages */
    MONITOR_PID = 2,
};

/* It lies across the border between two page tables. */
#define WINDOW_START (0x200000000000ULL - WINDOW_SIZE / 2)

void monitor_prepare(void);

/* The target's answers to reads and writes of the debugger's socket, if it has one. */
extern long (*debugger_reads)(char *bytes, size_t size);
extern long (*debugger_writes)(const char *bytes, size_t size);
