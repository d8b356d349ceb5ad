/* Finds out why a host refuses the sandbox its namespaces, and what lifts that. */
#pragma once

#include <stdbool.h>

/* A sentence that ends each hint below, or NULL. */
extern const char *obstacle_remark;

/* Like `must`, for a step that hosts forbid on purpose. The hint is the fix for this host. */
long must_be_permitted(long result, const char *action);

/* The same for mounting a procfs, which the kernel refuses while a part of the host's is covered.
 */
long must_mount_procfs(long result);

/* The same for giving a user namespace its users. */
void must_map_users(bool is_mapped);

/* Fails as making a network namespace would. From a new user namespace, the limit does not show. */
int check_limit_on_networks(void);

/* Fails if a seccomp filter that this process inherited would keep a guest from ringing fs. */
void require_doorbell(void);
