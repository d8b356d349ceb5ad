/* Tells the guest's processes and threads from all others, whose IDs a guest may name too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void guests_prepare(void);
bool is_guest(int64_t guest_id);
