/* The launcher's standard streams, which every guest process holds as host descriptors 0 to 2. */
#pragma once

#include "files/transfer.h"

/* A held description of the stream, or NULL. */
struct description *stream_open(uint32_t stream, uint32_t flags);

/* The stream that stands in for /dev/tty, or -1. */
int stream_find_terminal(void);

long stream_status(const struct description *description, struct file_status *status);
long stream_control(const struct description *description, uint32_t command, guest_ptr argument);
