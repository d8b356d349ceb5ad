#include "lib/service/outcome.h"

#include "lib/confine/fail.h"
#include "lib/service/report.h"

struct outcome *outcome;

static void mark_failure(void) {
    outcome->has_failed = true;
}

static void mark_lost_peer(void) {
    outcome->has_lost_peer = true;
}

void outcome_take_failures(void) {
    on_failure = mark_failure;
    on_lost_peer = mark_lost_peer;
    message_route = report_message;
}
