#pragma once

#include "fs/staging.h"
#include "ipc/channel.h"

enum proc_text {
    PROC_TEXT_MAPPINGS,
    PROC_TEXT_STATUS,
    PROC_TEXT_STAT,
};

/* Reads an open file of the process `pid`, as the guest should see it. */
long proc_text_read(struct handle *handle, enum proc_text kind, uint32_t pid, struct span into,
                    int64_t offset);

/* For a file that is being closed. */
void proc_text_forget(const struct handle *handle);
