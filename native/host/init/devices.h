/* /dev: a few harmless devices of the host, and pseudo-terminals of the sandbox's own. */
#pragma once

#include <sys/types.h>

/* Both need the host's files in sight. The second gives a detached mount of one of them, or -1. */
void devices_open(void);
int device_tree_of(dev_t number);

/* A detached /dev, made in the staging root. */
int devices_make(void);
