/*
 * Each service is a program of its own in `programs/`, beside the launcher. It is executed afresh,
 * so that it shares no addresses, stack canary or memory with the launcher or another service.
 */
#pragma once

#include "launcher/launcher.h"

/* What messages call the process in each role. */
extern const char *const role_titles[ROLE_COUNT];

/* Opens those that the plan needs, before the launcher changes its user. */
void programs_open(struct sandbox *sandbox, int own_directory);

/* For a fork of the outer init. It keeps its capabilities, which the service's set-up needs. */
_Noreturn void programs_execute(const struct sandbox *sandbox, struct handover handover);

/* For `launcher --check-volume`, which goes through the launcher for its AppArmor profile. */
_Noreturn void programs_execute_volume_checker(int own_directory, char **arguments);
