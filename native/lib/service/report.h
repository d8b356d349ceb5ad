/*
 * Denials and notices, on their way from a service to the launcher, which words them. The text and
 * the caller's name may come from the guest.
 */
#pragma once

#include "ipc/protocol.h"
#include "lib/plan/plan.h"

#include <limits.h>

struct report {
    uint32_t kind;
    uint32_t syscall;
    uint32_t pid;
    uint32_t command; /* see `struct request_header` */
    int32_t mount;    /* an index into the plan's mounts, or -1 */
    int64_t detail;
    uint32_t revision; /* of the plan: see live.h */
    uint8_t audited;   /* the action went ahead */
    uint8_t cut_short;
    char name[16];
    char text[PIPE_BUF - 64];
};

_Static_assert(sizeof(struct report) <= PIPE_BUF, "reports from several services must not mix");

struct report_details {
    enum report_kind kind;
    const struct request_header *guest; /* may be NULL, like the mount and the text */
    const struct plan_mount *mount;
    int64_t detail;
    bool audited;
    const char *text;
};

/* In a page that a guest may change. NULL in the NAT service and in `liteshield switch`. */
extern struct report_counts *report_counts;

/* For the launcher: opens the pipe, and returns its reading end. */
int report_open(void);

/* For a service: takes the writing end. */
void report_attach(int fd);

/* Takes the next report, with an end to each text. Returns false if there is none. */
bool report_receive(int fd, struct report *report);

/*
 * The launcher falls behind while its standard error or events file takes nothing. An audit then
 * waits for it. Otherwise no service is held up: the report is dropped, and counted in the outcome.
 */
void report_send(const struct report_details *details);

/* These two are never dropped, and work without shared memory. The second is a `message_route`. */
void report_notice(enum report_kind kind, const struct plan_mount *mount);
void report_message(const char *text, size_t size);

/* Whether it came from one of them, so that no guest is waiting for it to be printed. */
static inline bool report_is_notice(const struct report *report) {
    return report->kind == REPORT_MESSAGE || report->kind == REPORT_ERRORS_CLOSED ||
           report->kind == REPORT_DISCARDED;
}

/* The gateway sees requests, and not the process or the call that has sent them. */
static inline bool report_is_from_gateway(const struct report *report) {
    return report->kind == REPORT_NO_REQUEST || report->kind == REPORT_UNCLEAR_REQUEST ||
           report->kind == REPORT_GATEWAY_FAILED;
}

/* Reports a syscall that the policy refuses, and ends the sandbox if the policy says so. */
void report_violation(const struct request_header *guest, int64_t guest_condition,
                      const char *guest_program, bool audited);
