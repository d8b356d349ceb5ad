/*
 * Writes the sandbox's /etc/passwd and /etc/group. They list the policy's users, or else the
 * caller, and nothing about the host's other accounts. Servers decide from a shell and a home
 * whether an account may log in and where its keys are, so a listed user has the host's. Password
 * fields and full names are never copied.
 */
#pragma once

#include "lib/plan/plan.h"

#include <stdio.h>

void accounts_write_passwd(FILE *view, const struct plan *source);
void accounts_write_group(FILE *view, const struct plan *source);
