#include "lib/service/report.h"

#include "lib/confine/fail.h"
#include "lib/service/live.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    WANTED_ROOM = 64, /* in reports, each of which takes a page of the pipe */
};

/* The rest of the pipe is for reports that cannot be dropped, so that they seldom wait. */
static uint32_t room_for_any = UINT32_MAX;

struct report_counts *report_counts;

int report_open(void) {
    int ends[2];
    must(pipe(ends), "create a pipe");
    fcntl(ends[1], F_SETPIPE_SZ, WANTED_ROOM * PIPE_BUF); /* Without it, fewer can wait. */
    report_attach(ends[1]);
    return ends[0];
}

void report_attach(int fd) {
    report_fd = fd;
    uint32_t room = (uint32_t)must(fcntl(fd, F_GETPIPE_SZ), "create a pipe") / PIPE_BUF;
    room_for_any = room - room / 8;
}

bool report_receive(int fd, struct report *report) {
    if (read(fd, report, sizeof *report) != sizeof *report) {
        return false;
    }
    atomic_fetch_sub(&outcome->waiting_reports, 1);
    report->name[sizeof report->name - 1] = '\0';
    report->text[sizeof report->text - 1] = '\0';
    return true;
}

static bool deliver(const struct report *report, bool may_be_dropped) {
    uint32_t waiting = atomic_fetch_add(&outcome->waiting_reports, 1);
    if ((may_be_dropped && waiting >= room_for_any) ||
        write(report_fd, report, sizeof *report) != sizeof *report) {
        atomic_fetch_sub(&outcome->waiting_reports, 1);
        return false;
    }
    return true;
}

static bool may_be_dropped(const struct report_details *details) {
    bool is_fatal = details->kind == REPORT_REFUSED && plan->kill_on_violation && !details->audited;
    return !plan->audit && !is_fatal && details->kind != REPORT_SUSPENDED;
}

static void begin(struct report *report, enum report_kind kind, const struct plan_mount *mount) {
    memset(report, 0, sizeof *report);
    report->kind = kind;
    report->mount = mount ? (int32_t)(mount - plan->mounts) : -1;
}

void report_notice(enum report_kind kind, const struct plan_mount *mount) {
    struct report report;
    begin(&report, kind, mount);
    deliver(&report, false);
}

void report_message(const char *text, size_t size) {
    for (size_t done = 0; done < size;) {
        struct report report;
        begin(&report, REPORT_MESSAGE, NULL);
        size_t part = size - done < sizeof report.text ? size - done : sizeof report.text - 1;
        memcpy(report.text, text + done, part);
        deliver(&report, false);
        done += part;
    }
}

/* By its convention, a folder of this name is a cache that is written only where that is allowed.
 */
static bool is_optional_write(const struct report_details *details) {
    static const char cache[] = "/__pycache__";
    bool is_write = details->kind == REPORT_READ_ONLY || details->kind == REPORT_READ_ONLY_NAME;
    const char *found = is_write && details->text ? strstr(details->text, cache) : NULL;
    return found && strchr("/", found[strlen(cache)]);
}

void report_send(const struct report_details *details) {
    if (is_optional_write(details) && !details->audited) {
        return;
    }
    struct report report;
    begin(&report, details->kind, details->mount);
    report.revision = live_revision;
    report.detail = details->detail;
    report.audited = details->audited;
    if (details->guest) {
        report.syscall = details->guest->syscall;
        report.pid = details->guest->pid;
        report.command = details->guest->command;
        memcpy(report.name, details->guest->name, sizeof report.name);
    }
    if (details->text) {
        size_t length = strnlen(details->text, sizeof report.text - 1);
        memcpy(report.text, details->text, length);
        report.cut_short = details->text[length] != '\0';
    }
    if (!deliver(&report, may_be_dropped(details))) {
        if (details->kind != REPORT_READS_TERMINAL) {
            atomic_fetch_add(&outcome->dropped_reports, 1);
        }
    } else if (report_counts) {
        atomic_fetch_add(&report_counts->sent, 1); /* The reply to the request releases it. */
    }
}

void report_violation(const struct request_header *guest, int64_t guest_condition,
                      const char *guest_program, bool audited) {
    report_send(&(struct report_details){.kind = REPORT_REFUSED,
                                         .guest = guest,
                                         .detail = guest_condition,
                                         .audited = audited,
                                         .text = guest_program});
    if (plan->kill_on_violation && !audited) {
        outcome->has_violated = true;
        _exit(EXIT_VIOLATION);
    }
}
