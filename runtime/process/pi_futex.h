/*
 * Priority-inheriting futexes, built from plain ones. The word holds its owner's ID as in Linux,
 * but the host's scheduler does not know the owner, so no priority is lent.
 */
#pragma once

#include "guest_memory.h"

#include <stdbool.h>

bool is_pi_futex_operation(unsigned operation);
long pi_futex(guest_ptr word, unsigned operation, guest_ptr timeout);
