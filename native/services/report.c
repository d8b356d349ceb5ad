#include "services/report.h"

#include "confine/fail.h"
#include "services/live.h"
#include "services/outcome.h"
#include "services/service.h"

#include <string.h>
#include <unistd.h>

void report_send(const struct report_details *details) {
    struct report report;
    memset(&report, 0, sizeof report);
    report.kind = details->kind;
    report.mount = details->mount ? (int32_t)(details->mount - plan->mounts) : -1;
    report.revision = live_revision;
    report.detail = details->detail;
    report.audited = details->audited;
    if (details->guest) {
        report.syscall = details->guest->syscall;
        report.pid = details->guest->pid;
        memcpy(report.name, details->guest->name, sizeof report.name);
    }
    if (details->text) {
        size_t length = strnlen(details->text, sizeof report.text - 1);
        memcpy(report.text, details->text, length);
        report.cut_short = details->text[length] != '\0';
    }
    /* The carrier has no shared memory. */
    if (write(report_fd, &report, sizeof report) == sizeof report && shared) {
        atomic_fetch_add(&shared->reports.sent, 1); /* The reply to the request releases it. */
    }
}

void report_violation(const struct request_header *guest, int64_t guest_condition, bool audited) {
    report_send(&(struct report_details){
        .kind = REPORT_REFUSED, .guest = guest, .detail = guest_condition, .audited = audited});
    if (plan->kill_on_violation && !audited) {
        outcome->has_violated = true;
        _exit(EXIT_VIOLATION);
    }
}
