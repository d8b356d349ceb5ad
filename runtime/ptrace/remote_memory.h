/*
 * Another process's memory. No host call reaches it, so a thread of that process copies it: as it
 * waits for its tracer, or else when it is nudged.
 */
#pragma once

#include "files/transfer.h"

/* Moves up to `size` bytes between the transfer and the thread's `address`. Returns 0 if all went.
 */
long remote_memory_copy(uint32_t thread_slot, guest_ptr address, size_t size,
                        struct transfer *local, bool is_write);

/* Does the copy that is asked of this thread, if there is one. */
void remote_memory_serve(void);
