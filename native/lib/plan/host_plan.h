/* The parts of a plan that only the host engine has. */
#pragma once

#include "ipc/boot.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum call_verdict {
    CALL_ALLOWED,
    CALL_ABSENT,   /* an error from the filter itself */
    CALL_REFUSED,  /* an error and a violation */
    CALL_WITHHELD, /* an error and a report */
    CALL_AUDITED,  /* a report, and then on to the next rule that matches */
    CALL_WATCHED,  /* it goes ahead once the monitor has looked at its paths */
    CALL_SOCKET,   /* the monitor performs it */
    CALL_VERDICT_COUNT,
};

/* A line of the syscall table. The first of a syscall's rules whose comparisons all hold decides.
 */
struct plan_call_rule {
    uint32_t syscall;
    enum call_verdict verdict;
    int error;
    const struct comparison *comparisons;
    size_t comparison_count;
    const char *cause;
    const char *hint;
};

struct plan_sysctl {
    const char *name;
    const char *value;
    const char *origin;
};

struct plan_host {
    uint64_t capabilities;
    /* Ordered by syscall. Those that the filter settles alone are left out. */
    struct plan_call_rule *rules;
    size_t rule_count;
    struct plan_sysctl *sysctls;
    size_t sysctl_count;
    int backstage_fd; /* only in a joined sandbox: see host/backstage.h */
};
