/* The resolver's TCP listeners in the workload's network namespace. */
#pragma once

#include "ipc/address.h"

void resolver_listeners_setup(void);
void resolver_listeners_handle_client(uint32_t index);

/* Whether a connection to this address would reach the resolver, and not the workload. */
bool resolver_listens_at(const struct address *address);

/* The workload wants this address for itself. */
void resolver_listeners_yield(const struct address *address);

void resolver_listeners_close(void);
