/*
 * Denials and notices, on their way from a service to the launcher, which words them. The text and
 * the caller's name may come from the guest.
 */
#pragma once

#include "ipc/protocol.h"
#include "plan/plan.h"

#include <limits.h>

struct report {
    uint32_t kind;
    uint32_t syscall;
    uint32_t pid;
    int32_t mount; /* an index into the plan's mounts, or -1 */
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

/* Never waits: if the launcher has fallen that far behind, the report is dropped. */
void report_send(const struct report_details *details);

/* Reports a syscall that the policy refuses, and ends the sandbox if the policy says so. */
void report_violation(const struct request_header *guest, int64_t guest_condition, bool audited);
