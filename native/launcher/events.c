/*
 * The --events file: one JSON object a line. An event is written at once, again whenever its total
 * has doubled, and when the sandbox ends. Each line counts the occurrences since the last.
 */
#include "launcher/launcher.h"

#include "confine/fail.h"
#include "services/live.h"
#include "services/outcome.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    ROOM_FOR_ANY = 16384,
    MAX_EVENTS = ROOM_FOR_ANY + 2 * SYSCALL_LIMIT, /* Each call may be refused and unsupported. */
    LONGEST_ESCAPE = sizeof "\\udcff",
    LONGEST_TEXT = LONGEST_ESCAPE * PIPE_BUF, /* room for a whole report's */
    LINE_SIZE = 4 * LONGEST_TEXT,
};

static struct event {
    uint64_t hash;
    const char *kind;
    uint64_t written;
    uint64_t unwritten;
    uint32_t revision; /* of the plan under which it was last written */
    struct report report;
} events[MAX_EVENTS + 1]; /* One stands for those that found no room. */
static size_t event_count;

static struct {
    size_t used;
    char bytes[LINE_SIZE];
} line;

/* Bytes that are not UTF-8 become lone surrogates, which is how Python spells such file names. */
static void add_text(const char *key, const char *text) {
    char *next = line.bytes + line.used;
    const char *limit = next + LONGEST_TEXT;
    next += sprintf(next, ", \"%s\": \"", key);
    for (const unsigned char *byte = (const unsigned char *)text; *byte && next < limit;) {
        size_t length = *byte == '"' || *byte == '\\' ? 0 : printable_length(byte);
        if (length) {
            next = mempcpy(next, byte, length);
            byte += length;
        } else {
            next += sprintf(next, *byte < 0x80 ? "\\u00%02x" : "\\udc%02x", *byte);
            byte++;
        }
    }
    *next++ = '"';
    line.used = (size_t)(next - line.bytes);
}

static bool is_about_call(const struct report *report) {
    return report->kind == REPORT_REFUSED || report->kind == REPORT_UNSUPPORTED;
}

static const char *target_of(const struct report *report) {
    return is_about_call(report) ? syscall_name(report->syscall) : report->text;
}

/* Two of the texts can be long, and each takes at most a quarter of the line. */
static void append_event(const struct event *event) {
    static bool has_failed;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now); /* the one clock that never needs a host call */
    line.used = (size_t)sprintf(line.bytes, "{\"time\": %jd.%03ld", (intmax_t)now.tv_sec,
                                now.tv_nsec / 1000000);
    add_text("workload", plan->workload);
    add_text("kind", event->kind);
    add_text("target", target_of(&event->report));
    line.used +=
        (size_t)sprintf(line.bytes + line.used, ", \"count\": %" PRIu64 ", \"enforced\": %s",
                        event->unwritten, event->report.audited ? "false" : "true");
    add_text("policy_digest", plan->digest);
    add_text("call", syscall_name(event->report.syscall));
    add_text("process", event->report.name);
    line.used += (size_t)sprintf(line.bytes + line.used, "}\n");
    if (write(plan->events_fd, line.bytes, line.used) != (ssize_t)line.used && !has_failed) {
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

static const char *kind_of(const struct report *report) {
    if (report->cut_short) {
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
    case REPORT_UNCLEAR_SITE:
        return "refused";
    default:
        return NULL;
    }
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
        further = &events[event_count++];
        *further = (struct event){.kind = "refused", .report = *report};
        further->report.kind = REPORT_HIDDEN; /* any whose text is its target */
        strcpy(further->report.text, "(further events)");
    }
    return further;
}

static struct event *find_event(const char *kind, const struct report *report) {
    uint64_t hash =
        hash_texts(kind, target_of(report)) + 2 * (uint64_t)report->syscall + report->audited;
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

/* The guest reports only some of its refused calls, and counts them all in shared memory. */
static void count_up(struct event *event, uint64_t reported) {
    uint64_t before = event->unwritten;
    event->unwritten += reported;
    if (event->report.kind == REPORT_REFUSED && event->report.syscall < SYSCALL_LIMIT) {
        uint64_t total = atomic_load(&shared->reports.refusals[event->report.syscall]);
        event->unwritten = total > event->written ? total - event->written : !event->written;
    }
    if (event->report.kind != REPORT_PROBED) {
        atomic_fetch_add(&outcome->denials, event->unwritten - before);
    }
}

void events_record(const struct report *report) {
    bool is_wanted = plan->events_fd >= 0 || plan->report_path || plan->manager.is_set;
    const char *kind = is_wanted ? kind_of(report) : NULL;
    if (kind) {
        struct event *event = find_event(kind, report);
        count_up(event, 1);
        if (event->unwritten >= event->written ||
            (event->unwritten && event->revision != live_revision)) {
            write_event(event);
        }
    }
}

void events_finish(void) {
    for (struct event *event = events; event < events + event_count; event++) {
        count_up(event, 0);
        if (event->unwritten) {
            write_event(event);
        }
    }
}

bool events_write_totals(int fd) {
    for (const struct event *event = events; event < events + event_count; event++) {
        line.used = (size_t)sprintf(line.bytes, "%s{\"count\": %" PRIu64 ", \"enforced\": %s",
                                    event > events ? ", " : "", event->written,
                                    event->report.audited ? "false" : "true");
        add_text("kind", event->kind);
        add_text("target", target_of(&event->report));
        add_text("call", syscall_name(event->report.syscall));
        add_text("process", event->report.name);
        line.bytes[line.used++] = '}';
        if (write(fd, line.bytes, line.used) != (ssize_t)line.used) {
            return false;
        }
    }
    return true;
}
