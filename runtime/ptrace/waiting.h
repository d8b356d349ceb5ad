/* What a tracer's wait says about the threads that it traces. */
#pragma once

#include "ipc/waiting.h"

#include <stdbool.h>

enum tracee_news {
    NO_TRACEES,
    NO_NEWS,
    HAS_NEWS, /* in `info` */
};

enum tracee_news tracees_report(struct child_selector wanted, int options, siginfo_t *info);
