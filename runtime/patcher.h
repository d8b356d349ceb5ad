/* Rewrites syscall sites that trap often, so that they jump straight into the runtime. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void patcher_note_trap(uintptr_t site, uint32_t number);

/* Only private, read-only code that was mapped from a file is patched, and only until it changes.
 */
void patcher_add_code(uintptr_t start, size_t size);
void patcher_forget_code(uintptr_t start, size_t size);
