/*
 * Why a sandbox ended, which an exit status cannot say: a workload may exit with any. The trusted
 * processes share this one page, and the guest loses it as it executes the runtime. The launcher
 * reads it after they have ended. A manager reads `denials` and the two fields after it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct outcome {
    uint32_t has_failed; /* and whoever failed has said why */
    uint32_t has_violated;
    uint32_t killed_role;
    uint32_t killing_signal; /* 0 unless it ended a service */
    _Atomic uint64_t denials;
    uint32_t reason;
    uint32_t limits_met;    /* a bit for each kind of limit */
    uint32_t has_lost_peer; /* a process has given up its start, because another had ended */
    _Atomic uint32_t unfinished_connections; /* They held bytes of the ended workload's. */
};

extern struct outcome *outcome;
