/* memfd: files in memory that no mount holds. */
#pragma once

#include "fs/backend.h"

extern const struct mount memory_file_mount;
