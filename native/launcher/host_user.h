/* --host-user: root's launcher takes another user's identity, which all that it starts inherits. */
#pragma once

#include <stdbool.h>

/* Whether --host-user names someone other than the caller. */
bool host_user_is_another(void);

/* Both do nothing without --host-user. The second is for the launcher, whose files are root's. */
void host_user_become(void);
void host_user_write_as_caller(void);
