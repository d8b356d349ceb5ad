/* The launcher's last steps: it finds why the sandbox ended, says so, cleans up and exits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

enum ending_reason {
    REASON_NONE,
    REASON_EXIT,
    REASON_TIMEOUT,
    REASON_OOM,
    REASON_VIOLATION,
    REASON_ERROR,
};

struct ending {
    int wait_status; /* the outer init's */
    struct rusage usage;
    bool timed_out;
    bool stopped_by_manager;
    int interruption; /* the signal for which the launcher killed the outer init, or 0 */
};

struct summary {
    int exit;
    enum ending_reason reason;
    uint32_t limits_met;
    uint64_t cpu_micros;
    uint64_t peak_memory;
};

/* From here on, a failure of the launcher also writes the report and removes the cgroups.
 * Returns the descriptor of the outcome. */
int ending_prepare(void);

_Noreturn void ending_conclude(const struct ending *ending);

/* The --report file. Only the first fails the sandbox, and the last works under the filter. */
void summary_prepare(void);
int summary_directory(void);
bool summary_write(const struct summary *summary);
