/* Descriptors of processes. One names a slot and its status, and is ready once that has changed. */
#pragma once

#include "tables.h"

long pidfd_install(uint32_t slot, union process_status alive, int flags);
/* Returns the process's ID, and stores whether the descriptor blocks. */
long pidfd_process(int fd, bool *blocks);
