/*
 * Decides which syscall sites are patched, so that they jump straight into the runtime: those that
 * trap often in this process, and those that earlier processes have found busy.
 */
#pragma once

#include "ipc/file_status.h"

#include <stddef.h>

void patcher_note_trap(uintptr_t address, uint32_t number);

/*
 * Only private, read-only code that was mapped from a file is patched, and only until it changes.
 * `file` is NULL unless the policy says that the file does not change.
 */
void patcher_add_code(uintptr_t start, size_t size, const struct file_status *file, int64_t offset);
void patcher_forget_code(uintptr_t start, size_t size);
