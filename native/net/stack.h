#pragma once

#include "lib/network/backend.h"
#include "lib/service/service.h"

/* Starts lwIP, and returns its backend. See optional/stack/ and without_stack.c. */
const struct net_backend *stack_start(const struct net_setup *setup);
