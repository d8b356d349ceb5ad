/* /dev: a few harmless devices of the host, and pseudo-terminals of the sandbox's own. */
#pragma once

/* While the host's files are still in sight. */
void devices_open(void);

/* A detached /dev, made backstage. */
int devices_make(void);
