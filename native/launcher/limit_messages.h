/* Says that the workload has met one of the policy's `resources`. */
#pragma once

#include "lib/plan/plan.h"

/* For memory, processes and the timeout. */
void print_limit(enum limit_kind kind);
