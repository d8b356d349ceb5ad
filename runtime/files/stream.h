/* The launcher's standard streams, which every guest process holds as host descriptors 0 to 2. */
#pragma once

#include "files/transfer.h"

/* A held description of the stream, or NULL. */
struct description *stream_open(uint32_t stream, uint32_t flags);

/* The stream that stands in for /dev/tty, or -1. */
int stream_find_terminal(void);

long stream_status(const struct description *description, struct file_status *status);
/* Has core make an ioctl whose argument, read or written, has `size` bytes. */
long stream_ask_host(const struct description *description, uint32_t command, void *argument,
                     size_t size);
long stream_count_input(const struct description *description, guest_ptr argument);
/* Waits, however long it takes, until the launcher has found its own job in the foreground. */
void stream_wait_for_foreground(void);
