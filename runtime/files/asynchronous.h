/* O_ASYNC. The housekeeper waits on each such description, and signals its owner when something is
 * new.
 */
#pragma once

#include "files/descriptions.h"

void asynchronous_switch(struct description *description);
/* The commands of fcntl that concern the owner and the signal. */
long asynchronous_control(struct description *description, int command, uint64_t argument);
/* For the housekeeper, with the tables' lock and after it has begun its wait. */
void asynchronous_send_signals(void);
