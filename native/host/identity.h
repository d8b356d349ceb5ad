/* Who the workload is. Its users and capabilities count only in the sandbox's user namespace. */
#pragma once

#include <sys/types.h>

/* In the launcher, once it is the host user. Fails the sandbox if it cannot have those users. */
void identity_prepare(void);

/* In the launcher: gives the outer init's user namespace its users and groups. */
void host_map_identities(pid_t outer_init);

/* For the workload's process: takes the policy's user, and its capability ceiling, for good. */
void identity_assume(void);
