#pragma once

#include "fs/backend.h"

extern const struct backend sys_backend;

/* For set-up, after machine_prepare and while fs still has the workload's CPUs. */
void sys_prepare(void);
