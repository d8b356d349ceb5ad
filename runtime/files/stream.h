/*
 * The launcher's standard streams, and the descriptors that it was told to pass on.
 *
 * Opening one anew gives no direction that the stream lacks, and O_RDWR opens a stream with one
 * direction in that direction. A socket, or a file that the sandbox's user may not open, shares the
 * stream's offset and ignores O_TRUNC. Bytes that tee has copied from a stream, or that the target
 * of a splice has refused, stay for the workload's next read, but are lost to a reader outside.
 */
#pragma once

#include "files/transfer.h"

/* A held description of the stream, or NULL. */
struct description *stream_open(uint32_t stream, uint32_t flags);

/* Opens the stream of the description `index` anew, in no direction that the stream lacks. */
long stream_reopen(uint32_t index, uint32_t flags, struct description **opened);

/* Keeps bytes that were read and not used, in the stream's ring, where reads find them first. */
long stream_put_back(const struct description *description, const void *bytes, size_t size);

/* The stream that stands in for /dev/tty, or -1. */
int stream_find_terminal(void);

long stream_status(const struct description *description, struct file_status *status);
/* Has core make an ioctl whose argument, read or written, has `size` bytes. */
long stream_ask_host(const struct description *description, uint32_t command, void *argument,
                     size_t size);
/* The size of the caller's pipe, which stays as it is, or an error if it is below `at_least`. */
long stream_pipe_size(const struct description *description, unsigned at_least);
long stream_count_input(const struct description *description, guest_ptr argument);
/* Waits, however long it takes, until the launcher has found its own job in the foreground. */
void stream_wait_for_foreground(void);
