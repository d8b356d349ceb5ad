#include "services/report.h"

#include "confine/fail.h"
#include "services/service.h"

#include <string.h>
#include <unistd.h>

void report_send(enum report_kind kind, const struct request_header *guest,
                 const struct plan_mount *mount, int64_t value, const char *text) {
    struct report report = {
        .kind = kind,
        .mount = mount ? (int32_t)(mount - plan->mounts) : -1,
        .value = value,
    };
    if (guest) {
        report.syscall = guest->syscall;
        report.pid = guest->pid;
        memcpy(report.name, guest->name, sizeof report.name);
    }
    memcpy(report.text, text, strnlen(text, sizeof report.text - 1));
    if (write(report_fd, &report, sizeof report) == sizeof report) {
        atomic_fetch_add(&shared->reports.sent, 1); /* The reply to the request releases it. */
    }
}

void report_violation(const struct request_header *guest) {
    report_send(REPORT_REFUSED, guest, NULL, -1, "");
    if (plan->kill_on_violation) {
        _exit(EXIT_VIOLATION);
    }
}
