/* Addresses in the forms that programs use. */
#pragma once

#include "guest_memory.h"
#include "ipc/address.h"
#include "text.h"

#include <stddef.h>

/* Reads a sockaddr_in or sockaddr_in6 for a socket of `family`. */
long address_read(int family, guest_ptr bytes, int size, struct address *address);

/* Stores it as accept and getsockname do. */
long address_write(int family, const struct address *address, guest_ptr bytes,
                   guest_ptr size_address);

/* Stores as much as the size at `size_address` has room for, and then the whole size there. */
long write_sized(const void *value, size_t size, guest_ptr bytes, guest_ptr size_address);

void address_format(const struct address *address, struct text *line);
