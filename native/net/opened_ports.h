/* A container's ports, which come and go. */
#pragma once

#include "lib/plan/plan.h"

void opened_ports_setup(void);

/* Returns 0 or -errno. */
int opened_ports_open(enum protocol protocol, const struct address *address);

/* Closes those that the guest has released. */
void opened_ports_sweep(void);
