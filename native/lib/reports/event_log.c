#include "lib/reports/event_log.h"

#include "lib/confine/fail.h"
#include "lib/reports/json.h"
#include "lib/reports/messages.h"
#include "lib/service/live.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    ROOM_FOR_ANY = 16384,
    MAX_EVENTS = ROOM_FOR_ANY + 2 * SYSCALL_LIMIT, /* Each call may be refused and unsupported. */
};

static struct event {
    uint64_t hash;
    const char *kind;
    uint64_t written;
    uint64_t unwritten;
    uint32_t revision; /* of the plan under which it was last written */
    struct report report;
} events[MAX_EVENTS + 2]; /* Two stand for those that found no room, and those that were dropped. */
static size_t event_count;
static struct event *dropped;

static bool is_about_call(const struct report *report) {
    return report->kind == REPORT_REFUSED || report->kind == REPORT_UNSUPPORTED;
}

static const char *call_of(const struct event *event) {
    bool has_no_call = event == dropped || report_is_from_gateway(&event->report);
    return has_no_call ? "" : syscall_name(event->report.syscall);
}

const char *event_target_of(const struct report *report) {
    return is_about_call(report) ? syscall_name(report->syscall) : report->text;
}

static void append_event(const struct event *event) {
    static bool has_failed;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now); /* the one clock that never needs a host call */
    json_add("{\"time\": %jd.%03ld", (intmax_t)now.tv_sec, now.tv_nsec / 1000000);
    json_add_member("workload", plan->workload);
    json_add_member("kind", event->kind);
    json_add_member("target", event_target_of(&event->report));
    json_add(", \"count\": %" PRIu64 ", \"enforced\": %s", event->unwritten,
             event->report.audited ? "false" : "true");
    json_add_member("policy_digest", plan->digest);
    json_add_member("call", call_of(event));
    json_add_member("process", event->report.name);
    json_add("}\n");
    if (!json_write(plan->events_fd) && !has_failed) {
        has_failed = true;
        print_message("warning", "cannot write to the events file, so it is incomplete", NULL);
    }
}

static void write_event(struct event *event) {
    if (plan->events_fd >= 0) {
        append_event(event);
    }
    event->written += event->unwritten;
    event->unwritten = 0;
    event->revision = live_revision;
}

const char *event_kind_of(const struct report *report) {
    if (report->cut_short && !is_about_call(report)) {
        /* A grant for part of a path would be a grant for a directory above it. */
        return "refused";
    }
    switch (report->kind) {
    case REPORT_REFUSED:
        return "syscall";
    case REPORT_UNSUPPORTED:
        return "unsupported";
    case REPORT_NO_ROUTE:
    case REPORT_NO_SITE:
        return "connect";
    case REPORT_NO_REQUEST:
        return "request";
    case REPORT_NO_NAME:
        return "resolve";
    case REPORT_UNMOUNTED:
        /* An audit has had it from fs already, and fs knows the whole path. */
        return plan->audit || report->text[0] != '/' ? NULL : "read";
    case REPORT_PROBED:
        return "read";
    case REPORT_READ_ONLY:
        return "write";
    case REPORT_READ_ONLY_NAME:
        return "create";
    case REPORT_HIDDEN:
        return "hidden";
    case REPORT_SET_ID:
    case REPORT_SPECIAL_FILE:
    case REPORT_HOST_SOCKET:
    case REPORT_LIVE_PID_FILE:
    case REPORT_MOUNTED_FILE:
    case REPORT_HIDING_FOLDER:
    case REPORT_UNCLEAR_SITE:
    case REPORT_UNCLEAR_REQUEST:
    case REPORT_UPSTREAM_ITSELF:
        return "refused";
    default:
        return NULL;
    }
}

/* Returns an event that stands for many different ones. */
static struct event *add_collective(const char *target, const struct report *report) {
    struct event *event = &events[event_count++];
    *event = (struct event){.kind = "refused", .report = *report};
    event->report.kind = REPORT_HIDDEN; /* any whose text is its target */
    (void)snprintf(event->report.text, sizeof event->report.text, "%s", target);
    return event;
}

/*
 * An audit must name everything, so it writes each of these out. Otherwise they count as one
 * event, or a guest could fill the host's disk with lines.
 */
static struct event *find_spare(const char *kind, const struct report *report) {
    static struct event passing;
    static struct event *further;
    if (plan->audit) {
        passing = (struct event){.kind = kind, .report = *report};
        return &passing;
    }
    if (!further) {
        further = add_collective("(further events)", report);
    }
    return further;
}

static struct event *find_event(const char *kind, const struct report *report) {
    uint64_t hash =
        hash_texts(kind, event_target_of(report)) + 2 * (uint64_t)report->syscall + report->audited;
    for (size_t i = 0; i < event_count; i++) {
        if (events[i].hash == hash) {
            return &events[i];
        }
    }
    bool is_about_known_call = is_about_call(report) && report->syscall < SYSCALL_LIMIT;
    if (event_count >= (is_about_known_call ? MAX_EVENTS : ROOM_FOR_ANY)) {
        return find_spare(kind, report);
    }
    struct event *event = &events[event_count++];
    *event = (struct event){.hash = hash, .kind = kind, .report = *report};
    return event;
}

/* liteshield/manager/control_block.py lists the kinds in the same order. */
static void count_denials(const char *kind, uint64_t count) {
    static const char *const kinds[EVENT_KIND_COUNT] = {
        "syscall", "read",    "write",  "create",  "connect",
        "resolve", "request", "hidden", "refused", "unsupported"};
    atomic_fetch_add(&outcome->denials, count);
    for (size_t index = 0; index < EVENT_KIND_COUNT; index++) {
        if (strcmp(kind, kinds[index]) == 0) {
            atomic_fetch_add(&outcome->denials_by_kind[index], count);
        }
    }
}

/* The guest reports only some of its refused calls, and counts them all in shared memory. */
static void count_up(struct event *event, uint64_t reported) {
    uint64_t before = event->unwritten;
    event->unwritten += reported;
    if (report_counts && event->report.kind == REPORT_REFUSED &&
        event->report.syscall < SYSCALL_LIMIT) {
        uint64_t total = atomic_load(&report_counts->refusals[event->report.syscall]);
        uint64_t least = event->written ? 0 : 1; /* It has been reported, whatever the count. */
        event->unwritten = total > event->written ? total - event->written : least;
    }
    if (event->report.kind != REPORT_PROBED) {
        count_denials(event->kind, event->unwritten - before);
    }
}

/* Says how many reports the services have dropped, whenever that has doubled and at the end. */
static void count_dropped(bool is_last_chance) {
    uint64_t total = atomic_load(&outcome->dropped_reports);
    uint64_t said = dropped ? dropped->written : 0;
    if (total == said || (total < 2 * said && !is_last_chance)) {
        return;
    }
    if (!dropped) {
        dropped = add_collective("(dropped events)", &(struct report){0});
    }
    count_up(dropped, total - said);
    write_event(dropped);
    char text[128];
    (void)snprintf(text, sizeof text,
                   "events came faster than they could be written; dropped so far: %" PRIu64,
                   total);
    print_message("warning", text, "standard error's reader may have paused; send it to a file");
}

void event_log_record(const struct report *report) {
    count_dropped(false);
    bool is_wanted = plan->events_fd >= 0 || plan->report_path || plan->manager.is_set;
    const char *kind = is_wanted ? event_kind_of(report) : NULL;
    if (kind) {
        struct event *event = find_event(kind, report);
        count_up(event, 1);
        if (event->unwritten >= event->written ||
            (event->unwritten && event->revision != live_revision)) {
            write_event(event);
        }
    }
}

void event_log_finish(void) {
    count_dropped(true);
    for (struct event *event = events; event < events + event_count; event++) {
        count_up(event, 0);
        if (event->unwritten) {
            write_event(event);
        }
    }
}

bool event_log_write_totals(int fd) {
    for (const struct event *event = events; event < events + event_count; event++) {
        json_add("%s{\"count\": %" PRIu64 ", \"enforced\": %s", event > events ? ", " : "",
                 event->written, event->report.audited ? "false" : "true");
        json_add_member("kind", event->kind);
        json_add_member("target", event_target_of(&event->report));
        json_add_member("call", call_of(event));
        json_add_member("process", event->report.name);
        json_add("}");
        if (!json_write(fd)) {
            return false;
        }
    }
    return true;
}
