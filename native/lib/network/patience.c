#include "lib/network/patience.h"

#include "lib/network/network.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"

#include <time.h>

enum {
    START_UP_GRACE_MILLIS = 10000,
    QUIET_DRAIN_MILLIS = 2000, /* after which the user is told what the sandbox waits for */
    DRAIN_PATIENCE_MILLIS = 60000,
};

static struct {
    int64_t started;
    int64_t last_progress;
    uint64_t progress;
    uint32_t unfinished;
    bool was_announced;
} drain;

int start_up_grace_left(int64_t *ends, uint32_t port_index) {
    int64_t now = now_millis();
    *ends = *ends ? *ends : now + START_UP_GRACE_MILLIS;
    if (now < *ends) {
        return (int)(*ends - now);
    }
    report_send(&(struct report_details){.kind = REPORT_NO_LISTENER, .detail = port_index});
    return 0;
}

/* The launcher reads the count at the end, so the user is told even if this process is killed. */
static void publish_unfinished(uint32_t unfinished) {
    atomic_fetch_add(&outcome->unfinished_connections, unfinished - drain.unfinished);
    drain.unfinished = unfinished;
}

bool drain_goes_on(uint32_t unfinished, uint64_t progress) {
    publish_unfinished(unfinished);
    int64_t now = now_millis();
    if (!drain.started) {
        drain.started = drain.last_progress = now;
    }
    if (progress != drain.progress) {
        drain.progress = progress;
        drain.last_progress = now;
    }
    if (unfinished > 0 && !drain.was_announced && now - drain.started >= QUIET_DRAIN_MILLIS) {
        drain.was_announced = true;
        report_send(&(struct report_details){.kind = REPORT_DRAINING, .detail = unfinished});
    }
    return unfinished > 0 && now - drain.last_progress < DRAIN_PATIENCE_MILLIS;
}

bool drain_retry_is_due(void) {
    static int64_t due;
    int64_t now = now_millis();
    if (now < due) {
        return false;
    }
    due = now + DRAIN_RETRY_MILLIS;
    return true;
}

int64_t now_millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
