/*
 * The --report file. It is written beside its destination under a random name and renamed, after
 * the guest has ended, so a guest that can write to the same directory cannot redirect it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ending_reason {
    REASON_NONE,
    REASON_EXIT,
    REASON_TIMEOUT,
    REASON_OOM,
    REASON_VIOLATION,
    REASON_ERROR,
};

struct summary {
    int exit;
    enum ending_reason reason;
    uint32_t limits_met;
    uint64_t cpu_micros;
    uint64_t peak_memory;
};

/* Only the first fails the sandbox, and the last works under the filter. */
void summary_prepare(void);
int summary_directory(void);
bool summary_write(const struct summary *summary);
