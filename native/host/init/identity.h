/* Who the workload is. Its users and capabilities count only in the sandbox's user namespace. */
#pragma once

#include <stdbool.h>

/* For the workload's process: takes the policy's user, and its capability ceiling, for good. */
void identity_assume(bool is_mapped_by_root);
