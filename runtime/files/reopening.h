/* Opening what a link in /proc names, when that is not in the tree: a pipe, a terminal or a stream.
 */
#pragma once

#include "files/descriptions.h"

/* The caller releases `*opened`, whatever the result. */
long reopen(uint32_t index, int flags, struct description **opened);
