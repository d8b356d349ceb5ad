/* Says what the policy kept from a workload that has failed, if no denial has said so already. */
#pragma once

#include "lib/service/report.h"

/* Before the launcher is confined: reads the names in the host's folders of ipc/clues.h. */
void clues_prepare(void);

/* Sees each report. Returns true for one that is worth printing only if the workload fails. */
bool clues_hold(const struct report *report);
void clues_print_held(void);

/* For a connection to the sandbox's own loopback, of whose refusal a program has complained. */
void clues_explain_port(uint16_t guest_port);

/* For a workload that has exited with a code other than 0, of its own accord. */
void clues_announce(void);

/* Programs try these in passing, and an ordinary user's tries fail without a sandbox too. */
bool is_usually_harmless(const struct report *report);
