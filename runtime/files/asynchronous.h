/* O_ASYNC. The housekeeper waits on each such description, and signals its owner when something is
 * new.
 */
#pragma once

#include "files/descriptions.h"

void asynchronous_switch(struct description *description, int fd);
/* The commands of fcntl that concern the owner and the signal. */
long asynchronous_control(struct description *description, int command, uint64_t argument);
/* For the housekeeper, with the tables' lock and after it has begun its wait. */
void asynchronous_send_signals(void);

/* These need the tables' lock. The reason is POLL_IN, POLL_OUT, POLL_MSG or POLL_HUP. */
void asynchronous_tell_owner(const struct description *description, int fd, int reason);
void asynchronous_own_by_default(struct description *description);
