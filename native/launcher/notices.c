#include "launcher/notices.h"

#include "launcher/clues.h"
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

static void word(const struct report *report) {
    void (*usual_route)(const char *text, size_t size) = message_route;
    wording[0] = '\0';
    message_route = keep_wording;
    print_report_again(report);
    message_route = usual_route;
}

void notices_send(const struct report *report) {
    if (!plan->commands.is_set) {
        return;
    }
    const char *kind = event_kind_of(report);
    word(report);
    json_add("{\"command\": %u, \"is_doubtful\": %s", report->command,
             is_usually_harmless(report) ? "true" : "false");
    json_add_member("kind", kind && report->kind != REPORT_PROBED ? kind : "");
    json_add_member("target", event_target_of(report));
    json_add_member("call", syscall_name(report->syscall));
    json_add_member("process", report->name);
    json_add_member("message", wording);
    json_add("}");
    json_write(plan->commands.notices_fd);
}
