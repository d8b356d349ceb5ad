#pragma once

#include "fs/staging.h"
#include "ipc/channel.h"

/* Reads an open file of /proc as the guest should see it. Its variant is its enum entry_kind. */
long proc_text_read(struct handle *handle, struct span into, int64_t offset);

/* For a file that is being closed. */
void proc_text_forget(const struct handle *handle);
