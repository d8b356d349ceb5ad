/* A stopped thread's registers, as ptrace lays them out. */
#pragma once

#include "thread.h"

#include <sys/user.h>

/* Without a context they are those that the current call has saved. */
void registers_show(struct user_regs_struct *shown, const struct signal_context *context);
void registers_take(const struct user_regs_struct *shown, struct signal_context *context);
