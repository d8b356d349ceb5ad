#include "host/broker/callers.h"

#include "host/switch/call.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum {
    PAUSE_NANOS = 20 * 1000,
    MAX_PAUSES = 2000,
};

int caller_open(const struct seccomp_notif *call, const char *name, int flags) {
    char path[64];
    (void)snprintf(path, sizeof path, "/%u/%s", call->pid, name);
    return openat(AT_FDCWD, path, flags);
}

static int listener;

void callers_setup(int seccomp_listener, int procfs) {
    listener = seccomp_listener;
    calls_setup(procfs);
}

void caller_report(const struct seccomp_notif *call, struct report_details details) {
    static bool is_stuck; /* as on a full pipe, which is no reason to slow every call down */
    struct call waiting = call_from(listener, call);
    struct request_header caller = call_describe(&waiting);
    details.guest = &caller;
    is_stuck &= report_counts->printed != report_counts->sent;
    report_send(&details);
    for (int pauses = 0; !is_stuck && report_counts->printed != report_counts->sent; pauses++) {
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOS}, NULL);
        is_stuck = pauses == MAX_PAUSES;
    }
}

size_t caller_read(const struct seccomp_notif *call, uint64_t guest_address, void *bytes,
                   size_t size) {
    struct iovec own = {bytes, size};
    struct iovec guest = {(void *)guest_address, size}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t count = process_vm_readv((pid_t)call->pid, &own, 1, &guest, 1, 0);
    return count > 0 ? (size_t)count : 0;
}
