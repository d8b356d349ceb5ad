/* Socket addresses: the program's, and the one form that the sandbox keeps. */
#pragma once

#include "guest_memory.h"
#include "ipc/shared.h"

#include <stdbool.h>

bool address_is_v4(const struct address *address);
bool address_is_wildcard(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_same_host(const struct address *first, const struct address *second);

struct address address_wildcard(int family);
struct address address_loopback(bool v4);

/* Reads a sockaddr_in or sockaddr_in6 for a socket of `family`. */
long address_read(int family, guest_ptr bytes, int size, struct address *address);

/* Stores it as accept and getsockname do. A Unix socket's has only its family. */
long address_write(int family, const struct address *address, guest_ptr bytes,
                   guest_ptr size_address);

void address_format(const struct address *address, char *text, size_t size);
