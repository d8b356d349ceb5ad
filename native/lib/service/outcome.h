/*
 * Why a sandbox ended, which an exit status cannot say: a workload may exit with any. The trusted
 * processes share this one page, and the guest loses it as it executes the runtime. The launcher
 * reads it after they have ended. A manager reads `denials` and the four fields after it.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_KILLED_NAMES = 8,
    PROCESS_NAME_SIZE = 16,
    EVENT_KIND_COUNT = 10,
};

/* How a composition's supervisor steers the clients of the sockets that replicas share. */
struct clients {
    /* The supervisor writes these three. */
    _Atomic uint32_t is_withdrawn; /* It is stored before `accepting` and `open` are read. */
    _Atomic uint32_t turn;
    _Atomic uint32_t turn_count;
    _Atomic uint32_t
        accepting; /* It is raised before `is_withdrawn` is read, and until `open` is. */
    _Atomic uint64_t open;
    _Atomic uint64_t accepted;
};

struct outcome {
    uint32_t has_failed; /* and whoever failed has said why */
    uint32_t has_violated;
    uint32_t killed_role;
    uint32_t killing_signal; /* 0 unless it ended a service */
    _Atomic uint64_t denials;
    uint32_t reason;
    uint32_t limits_met; /* a bit for each kind of limit */
    struct clients clients;
    _Atomic uint64_t denials_by_kind[EVENT_KIND_COUNT];
    uint32_t has_lost_peer; /* a process has given up its start, because another had ended */
    /* These two only count, and order nothing. */
    _Atomic uint32_t waiting_reports;
    _Atomic uint64_t dropped_reports;
    _Atomic uint32_t awaits_leftovers; /* The command has ended, and core is about to. */
    uint32_t killed_processes;         /* as the command ended */
    char killed_names[MAX_KILLED_NAMES][PROCESS_NAME_SIZE]; /* of some, as the guest gave them */
    _Atomic uint32_t unfinished_connections; /* They held bytes of the ended workload's. */
    int32_t file_finder_pid;                 /* Fs forks it as a child of the outer init. */
};

_Static_assert(offsetof(struct outcome, denials_by_kind) == 64, "a manager relies on the layout");

extern struct outcome *outcome;

/* For every process beneath the launcher: `fail` notes it here, and sends the launcher its message.
 */
void outcome_take_failures(void);
