/* The sandbox's own users. Each `permit` returns 0 or the errno that Linux would. */
#pragma once

#include "fs/backend.h"

bool permissions_are_emulated(void);
struct credentials permissions_caller(const struct call *call);
int permit_access(const struct place *place, int mode);
int permit_search(const struct place *place);
/* Says in the reply whether every user of the sandbox may search the place's parent. */
void permissions_describe(const struct place *place);
int permit_name_change(const struct place *place);
int permit_owner(const struct place *place);
int permit_new_owner(const struct place *place, uid_t user, gid_t group);
