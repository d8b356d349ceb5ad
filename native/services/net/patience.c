#include "services/net/patience.h"

#include "services/net/net.h"
#include "services/report.h"

enum {
    START_UP_GRACE_MILLIS = 10000,
    DRAIN_PATIENCE_MILLIS = 5000,
};

int start_up_grace_left(int64_t *ends, uint32_t port_index) {
    int64_t now = now_millis();
    *ends = *ends ? *ends : now + START_UP_GRACE_MILLIS;
    if (now < *ends) {
        return (int)(*ends - now);
    }
    report_send(&(struct report_details){.kind = REPORT_NO_LISTENER, .detail = port_index});
    return 0;
}

int drain_patience_left(struct drain *drain, uint64_t bytes_sent) {
    int64_t now = now_millis();
    if (!drain->ends || drain->bytes_sent != bytes_sent) {
        *drain = (struct drain){bytes_sent, now + DRAIN_PATIENCE_MILLIS};
    }
    return now < drain->ends ? (int)(drain->ends - now) : 0;
}
