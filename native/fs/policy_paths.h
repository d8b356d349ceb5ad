/* Where the paths of the policy lead in the mount tree. No request's path comes here. */
#pragma once

#include "fs/resolve.h"

/* Like resolve, for an absolute path, whose links and `..` it follows. */
int policy_path_resolve(const char *path, enum resolve_mode mode, struct place *place);
