#include "lib/network/drain.h"

#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/relay.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"

enum {
    QUIET_DRAIN_MILLIS = 2000,    /* after which the user is told what the sandbox waits for */
    DRAIN_TIMEOUT_MILLIS = 60000, /* in which no peer has taken a byte */
};

static struct {
    int64_t started;
    int64_t last_progress;
    uint64_t progress;
    uint32_t unfinished;
    bool was_announced;
} drain;

/* The launcher reads the count at the end, so the user is told even if this process is killed. */
static void publish_unfinished(uint32_t unfinished) {
    atomic_fetch_add(&outcome->unfinished_connections, unfinished - drain.unfinished);
    drain.unfinished = unfinished;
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

bool drain_goes_on(void) {
    if (drain_retry_is_due()) {
        relays_retry();
    }
    struct backlog backlog = backend_backlog();
    uint32_t unfinished = relays_count() + backlog.closed_connections;
    uint64_t progress = relays_bytes_sent() - backlog.bytes;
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
    return unfinished > 0 && now - drain.last_progress < DRAIN_TIMEOUT_MILLIS;
}
