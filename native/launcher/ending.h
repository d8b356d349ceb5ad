/* The launcher's last steps: it finds why the sandbox ended, says so, cleans up and exits. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>

struct ending {
    int wait_status; /* the outer init's */
    struct rusage usage;
    bool timed_out;
    bool is_asked_to_stop; /* by a signal to the launcher */
    int interruption;      /* the signal for which the launcher killed the outer init, or 0 */
};

/* From here on, a failure of the launcher also writes the report and removes the cgroups.
 * Returns the descriptor of the outcome. */
int ending_prepare(void);

_Noreturn void ending_conclude(const struct ending *ending);
