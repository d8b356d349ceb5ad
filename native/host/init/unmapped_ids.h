/*
 * For an ID that the user namespace lacks, Linux gives EINVAL. Programs expect EPERM, which they
 * take as the sign that they are not root, so a further filter says that first.
 */
#pragma once

#include "ipc/credentials.h"

void unmapped_ids_refuse(const struct identities *mapped);
