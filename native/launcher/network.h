/* Opens all that the net service gets, and tells the runtime what it may expect of it. */
#pragma once

#include "lib/service/service.h"

void network_open(struct net_setup *net);
