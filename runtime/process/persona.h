/* What `personality` has set. A thread passes it on through clone and exec. */
#pragma once

#include "tables.h"
#include "thread.h"

#include <linux/personality.h>

static inline uint32_t current_persona(void) {
    return current_thread()->record->persona;
}
