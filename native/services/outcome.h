/*
 * Why a sandbox ended, which an exit status cannot say: a workload may exit with any. The trusted
 * processes share this one page, and the guest loses it as it executes the runtime. The launcher
 * reads it after they have ended. A manager reads the last three fields: see docs/bundle.md.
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
    uint32_t limits_met; /* a bit for each kind of limit */
};

extern struct outcome *outcome;
