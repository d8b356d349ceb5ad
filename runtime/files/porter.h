/* pread64 and pwrite64 of a file that fs handed in. See ipc/porter.h. */
#pragma once

#include "files/descriptions.h"
#include "files/transfer.h"

long porter_transfer(const struct description *description, long number, int fd,
                     struct segment part, int64_t offset);
