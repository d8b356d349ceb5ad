/*
 * Each service is a program of its own in `programs/`, beside the launcher. It is executed afresh,
 * so that it shares no addresses, stack canary or memory with the launcher or another service.
 */
#pragma once

#include "launcher/sandbox.h"

/* What messages call the process in each role. */
extern const char *const role_titles[ROLE_COUNT];

/* Before the launcher changes its user. */
void programs_open(struct sandbox *sandbox, enum process_role role, const char *path);

/* For a fork of the outer init that becomes a service whose set-up needs no capability. */
_Noreturn void programs_execute(const struct sandbox *sandbox, struct handover handover);

/* For the outer init: starts a service with every capability, perhaps in a new mount namespace. */
pid_t programs_start(const struct sandbox *sandbox, struct handover handover, bool has_own_mounts);

/* For `launcher --check-volume`, which goes through the launcher for its AppArmor profile. */
_Noreturn void programs_execute_volume_checker(int own_directory, char **arguments);

/* A copy in memory, with that mode, of a program that is open for reading. */
int programs_copy(int program, mode_t mode);
