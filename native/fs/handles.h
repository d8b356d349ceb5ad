/* The table of open files. The guest chooses each one's number: see ipc/protocol.h. */
#pragma once

#include "fs/backend.h"

/* For set-up. */
void handles_prepare(void);

/* NULL if the guest's number is not an open handle. */
struct handle *handle_find(int64_t guest_handle);

/* Closes what the number held and returns it, or NULL if it is out of range. */
struct handle *handle_vacate(int64_t guest_handle);
void handle_attach(struct handle *handle, const struct place *place);
const char *handle_path(const struct handle *handle);
void handle_move(struct handle *handle, const char *path);
void handles_close_released(void);
void handles_follow_rename(const struct place *from, const struct place *to, bool exchange);
