/*
 * Starts and ends the gateway of `network.http`, a second sandbox whose plan is inside the first's.
 * Every way to launch a policy comes through here. Only that sandbox's launcher reads the secrets
 * that the gateway adds, so no process of the workload's sandbox ever holds them.
 *
 *   launcher
 *   |- the gateway's launcher   this program again, which is killed if its parent ends
 *   |  `- ...                   an ordinary sandbox, whose workload is liteshield/gateway/
 *   `- outer init
 *      `- watcher               see gateway_watcher.h
 *
 * Each function does nothing for a plan without a gateway.
 */
#pragma once

#include "lib/plan/plan.h"

#include <stdio.h>
#include <sys/types.h>

enum {
    GATEWAY_PLAN_FD = 3, /* These two are what the gateway's launcher starts with. */
    GATEWAY_LINK_FD,
};

/* Returns the workload's end of the link, or -1. It is for before the launcher gives up root. */
int gateway_start(int plan_fd);

/* Waits until the gateway serves, and fails the sandbox if it never does. */
void gateway_await(void);

/* Writes one of the files by which the workload trusts the gateway. */
void gateway_write_view(FILE *view, enum generated_view which);

/* The gateway's launcher, or 0. */
pid_t gateway_pid(void);

/* Returns once nothing of the gateway is left. It works under the launcher's filter. */
void gateway_end(void);

/* Whether this process was started as a gateway's launcher. */
bool gateway_is_this_process(char **argv);

/* For that process: reads the gateway's plan, and returns a descriptor that holds it. */
int gateway_read_own_plan(struct plan *own);
