#include "launcher/notices.h"

#include "launcher/cgroups.h"
#include "launcher/clues.h"
#include "launcher/limit_messages.h"
#include "lib/confine/fail.h"
#include "lib/reports/event_log.h"
#include "lib/reports/json.h"
#include "lib/reports/messages.h"
#include "lib/service/service.h"

#include <stdio.h>

static char wording[PATH_MAX];

static void keep_wording(const char *text, size_t size) {
    (void)snprintf(wording, sizeof wording, "%.*s", (int)size, text);
}

static void (*usual_route)(const char *text, size_t size);

/* The message that is printed between this and `send_notice` goes into the notice instead. */
static void begin_notice(void) {
    usual_route = message_route;
    wording[0] = '\0';
    message_route = keep_wording;
}

struct notice {
    uint32_t command;
    bool is_doubtful;
    const char *kind;
    const char *target;
    const char *call;
    const char *process;
};

static void send_notice(struct notice notice) {
    message_route = usual_route;
    json_add("{\"command\": %u, \"is_doubtful\": %s", notice.command,
             notice.is_doubtful ? "true" : "false");
    json_add_member("kind", notice.kind);
    json_add_member("target", notice.target);
    json_add_member("call", notice.call);
    json_add_member("process", notice.process);
    json_add_member("message", wording);
    json_add("}");
    json_write(plan->commands.notices_fd);
}

void notices_send(const struct report *report) {
    if (!plan->commands.is_set) {
        return;
    }
    const char *kind = event_kind_of(report);
    begin_notice();
    print_report_again(report);
    send_notice((struct notice){.command = report->command,
                                .is_doubtful = is_usually_harmless(report),
                                .kind = kind && report->kind != REPORT_PROBED ? kind : "",
                                .target = event_target_of(report),
                                .call = syscall_name(report->syscall),
                                .process = report->name});
}

static void send_limit(uint32_t command, enum limit_kind kind, const char *name) {
    begin_notice();
    print_limit(kind);
    send_notice((struct notice){
        .command = command, .kind = "limit", .target = name, .call = "", .process = ""});
}

void notices_send_new_limits(uint32_t command) {
    static struct cgroup_usage told;
    if (!plan->commands.is_set) {
        return;
    }
    struct cgroup_usage counted = cgroups_measure();
    if (counted.oom_kills > told.oom_kills) {
        send_limit(command, LIMIT_MEMORY, "memory");
    }
    if (counted.refused_forks > told.refused_forks) {
        send_limit(command, LIMIT_PIDS, "pids");
    }
    told = counted;
}
