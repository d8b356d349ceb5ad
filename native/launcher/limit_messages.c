#include "launcher/limit_messages.h"

#include "lib/confine/fail.h"
#include "lib/reports/messages.h"
#include "lib/service/service.h"

#include <stdio.h>

void print_limit(enum limit_kind kind) {
    static const char *const events[] = {
        [LIMIT_MEMORY] = "the sandbox ran out of memory, and the kernel killed a process",
        [LIMIT_PIDS] = "the workload was refused a new process or thread",
        [LIMIT_TIMEOUT] = "the workload timed out",
    };
    char text[PATH_MAX];
    const struct plan_limit *limit = &plan->limits[kind];
    (void)snprintf(text, sizeof text, "%s: %s", events[kind],
                   limit->amount ? limit->text : "the host has too little");
    print_message("limit", text,
                  limit->amount ? "raise the limit if the workload needs more" : NULL);
}
