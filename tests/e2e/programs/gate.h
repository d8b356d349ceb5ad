/* For programs that do without the runtime: its gate to the kernel, and its shared memory. */
#pragma once

#include "ipc/areas.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

struct shared *shared;
struct shared_layout areas;
static const void *gate;

static long raw6(long number, long a0, long a1, long a2, long a3, long a4, long a5) {
    register long r10 __asm__("r10") = a3;
    register long r8 __asm__("r8") = a4;
    register long r9 __asm__("r9") = a5;
    __asm__ volatile("sub $128, %%rsp; call *%[gate]; add $128, %%rsp"
                     : "+a"(number)
                     : "D"(a0), "S"(a1), "d"(a2), "r"(r10), "r"(r8), "r"(r9), [gate] "b"(gate)
                     : "rcx", "r11", "memory", "cc");
    return number;
}

static long raw(long number, long a0, long a1, long a2, long a3, long a4) {
    return raw6(number, a0, a1, a2, a3, a4, 0);
}

/* The runtime answers getpid, and the filter does not allow it, so EPERM shows the real gate. */
static void find_gate(const char *start, const char *end) {
    for (const char *at = start; at < end - 3; at++) {
        gate = at;
        if (memcmp(at, "\x0f\x05\xc3", 3) == 0 && raw(SYS_getpid, 0, 0, 0, 0, 0) == -EPERM) {
            return;
        }
    }
    gate = NULL;
}

static void find_runtime(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[1024];
    while (maps && fgets(line, sizeof line, maps)) {
        char *rest;
        char *start = (char *)strtoul(line, &rest, 16);
        char *end = (char *)strtoul(rest + 1, &rest, 16);
        if (strstr(rest, "memfd:liteshield") && !shared) {
            shared = (struct shared *)start;
            areas = layout_within(shared->boot.area_limit);
        } else if (strstr(rest, "r-xp") && strstr(rest, "/runtime")) {
            find_gate(start, end);
        }
    }
    if (!gate || !shared) {
        exit(2);
    }
    (void)fclose(maps);
}

static void show(const char *what, long result) {
    printf("%s: %s\n", what, result < 0 && result > -4096 ? strerrorname_np((int)-result) : "done");
}
