#include "host/callers.h"

#include "confine/descriptors.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum {
    STATUS_SIZE = 4096,
    PAUSE_NANOS = 20 * 1000,
    MAX_PAUSES = 2000,
};

int caller_open(const struct seccomp_notif *call, const char *name, int flags) {
    char path[64];
    (void)snprintf(path, sizeof path, "/%u/%s", call->pid, name);
    return openat(AT_FDCWD, path, flags);
}

static void read_text(const struct seccomp_notif *call, const char *name, char *text, size_t size) {
    AUTO_CLOSE int fd = caller_open(call, name, O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
}

/* The call, the thread's name, and the process's ID as the guest knows it. */
static struct request_header describe(const struct seccomp_notif *call) {
    struct request_header caller = {.syscall = (uint32_t)call->data.nr};
    char text[STATUS_SIZE];
    read_text(call, "comm", text, sizeof text);
    memcpy(caller.name, text, strnlen(text, sizeof caller.name + 1) - (*text != '\0'));

    /* The line lists the ID in the monitor's namespace, and then in the guest's. */
    read_text(call, "status", text, sizeof text);
    char *field = strstr(text, "\nNStgid:");
    if (field && strtoul(field + strlen("\nNStgid:"), &field, 10) > 0) {
        caller.pid = (uint32_t)strtoul(field, NULL, 10);
    }
    return caller;
}

void caller_report(const struct seccomp_notif *call, struct report_details details) {
    static bool is_stuck; /* as on a full pipe, which is no reason to slow every call down */
    struct request_header caller = describe(call);
    details.guest = &caller;
    is_stuck &= shared->reports.printed != shared->reports.sent;
    report_send(&details);
    for (int pauses = 0; !is_stuck && shared->reports.printed != shared->reports.sent; pauses++) {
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
