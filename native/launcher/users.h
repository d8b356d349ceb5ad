/* Looks the policy's users up in the host's files. A static launcher cannot use NSS. */
#pragma once

#include "lib/plan/plan.h"

#include <grp.h>
#include <pwd.h>

/* A user with no text is the caller. Fails the sandbox if the host lacks a name. */
struct identity user_identity(const struct plan_user *user);

/* Fills in the plan's identities. Fails the sandbox if the host lacks a name. */
void users_resolve(struct plan *source);

/* By name, or without one by ID. NULL if there is none. A result lasts until the next call. */
const struct passwd *host_find_user(const char *name, uid_t uid);
const struct group *host_find_group(gid_t gid);
