/* Chooses the ID that lib/confine/guest_user.h describes. */
#pragma once

#include <stdint.h>

/* For the outer init, once it has its users. Different seeds give different IDs if they can. */
void guest_id_choose(uint32_t seed);
