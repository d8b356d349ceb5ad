/* Who the workload is. Its users and capabilities count only in the sandbox's user namespace. */
#pragma once

/* In the launcher, once it is the host user. Fails the sandbox if it cannot have those users. */
void identity_prepare(void);

/* For the workload's process: takes the policy's user, and its capability ceiling, for good. */
void identity_assume(void);
