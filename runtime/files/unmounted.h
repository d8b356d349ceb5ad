/*
 * Explains a missing file that the policy simply does not mount. Programs probe for dozens of
 * absent paths and think nothing of it, so one is reported only when the program names it on
 * standard error.
 */
#pragma once

#include "guest_memory.h"

void unmounted_remember(const char *path);
void unmounted_check_complaint(guest_ptr bytes, size_t size);
