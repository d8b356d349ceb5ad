/*
 * Live policy updates, for a sandbox that has a manager. docs/internals/managers.md describes the
 * exchange.
 *
 * The manager writes each new plan into the control block, which every trusted process has mapped
 * read-only, and then tells each service over a socket of its own. No guest holds any of these.
 */
#pragma once

#include "lib/plan/plan.h"

/* How many updates this process has applied. */
extern uint32_t live_revision;

/* Maps the control block. It is for set-up. */
void live_setup(void);

/* The plan in force, with what the control block's next one may change. It lasts until the
 * update after that one is prepared.
 */
const struct plan *live_next_plan(void);
void live_apply(const struct plan *next);

/* Waits for a word from the manager, and returns it, or -1 if the manager is gone. */
int live_receive(int socket);
void live_acknowledge(int socket);

/* For core and net: applies the next plan and calls `follow`. Returns false if the manager is gone.
 */
bool live_serve(int socket, void (*follow)(void));

enum live_word {
    LIVE_PREPARE = 'p',
    LIVE_COMMIT = 'c',
    LIVE_AGREED = 'y',
    LIVE_REFUSED = 'n',
};

enum {
    CONTROL_BLOCK_SLOTS = 256, /* The first holds the outcome, and the paths of the cgroups. */
    CONTROL_BLOCK_SLOT_SIZE = 1024 * 1024,
    CONTROL_BLOCK_CGROUPS_OFFSET = 4096,
    LIVE_MAX_MOUNTS = 2 * 4096, /* of two plans together, with the manager's MAX_RECORDS each */
};
