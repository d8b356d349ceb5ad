/* Plays the manager of a sandbox, which gives the services live updates: see lib/service/live.h. */
#pragma once

#include "lib/plan/plan.h"

/* For set-up: gives the plan in force a manager, whose socket to the service it puts in `*fd`. */
void manager_start(struct plan *managed, int *fd);

/* The manager's end of that socket. */
extern int manager_socket;

/*
 * Puts the next plan in the control block. It allows these requests, and has the one mount, which
 * is hidden or else read-only. The path may be NULL.
 */
void manager_write_plan(uint64_t operations, const char *path, bool hides);

/* Sends a word of the exchange. After LIVE_COMMIT, the next plan goes to the next slot. */
void manager_send(char word);
