/*
 * The key of the cache of plans is kept in the user's kernel keyring. No mount can show it, and no
 * policy can allow keyctl. Both functions fail where keyrings are unavailable.
 */
#pragma once

#include "command/blake2b.h"

#include <stdbool.h>

bool key_read(struct blake2b_key *key);

bool key_read_or_make(struct blake2b_key *key);
