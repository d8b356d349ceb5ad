/*
 * Descriptors in flight on a Unix socket. Each is a parcel that holds a reference and names the run
 * of bytes that it travels with. A socket that is sent over itself is never freed: nothing looks
 * for cycles. Everything here takes the tables' lock, and may be called with a ring's lock held.
 */
#pragma once

#include "files/transfer.h"

/* Linux gives EBADF before it looks at the socket, which might block or raise SIGPIPE. No lock. */
long rights_check(const int *descriptors, size_t count);

/* Ties the envelope's descriptors to the next `size` bytes that are published to `receiver`. */
long rights_attach(uint32_t receiver, uint32_t size, struct transfer *transfer);

/* How many bytes a read may take: it stops after the first run that carries descriptors. */
uint32_t rights_read_limit(uint32_t endpoint);

/* Installs, or drops, what travels with the next `size` bytes, which are about to be consumed. */
void rights_deliver(uint32_t endpoint, uint32_t size, struct transfer *transfer);

void rights_drop_all(uint32_t endpoint);
