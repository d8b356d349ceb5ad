/* Reads the plan's secrets, and turns each into a view, and perhaps a variable or arguments. */
#pragma once

#include "ipc/boot.h"
#include "lib/plan/plan.h"

void secrets_read(struct plan *source);

/* Gives the runtime what to mask. The guest can read each value anyway. */
void secrets_tell_trace(struct boot_trace *trace);

/* Wipes the caller's variables, for which the launcher and its forks have no further use. */
void secrets_forget_environment(void);

/* For a fork that has no use for the values. */
void secrets_forget(void);

/* Replaces each value in the text with asterisks, and says whether there was any. */
bool secrets_conceal(char *text);
