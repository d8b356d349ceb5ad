/* Finds out why a host refuses the sandbox its namespaces, and what lifts that. */
#pragma once

/* Like `must`, for a step that hosts forbid on purpose. The hint is the fix for this host. */
long must_be_permitted(long result, const char *action);

/* The same for mounting a procfs, which the kernel refuses while a part of the host's is covered.
 */
long must_mount_procfs(long result);

/* Fails if a seccomp filter that this process inherited would keep a guest from ringing fs. */
void require_doorbell(void);
