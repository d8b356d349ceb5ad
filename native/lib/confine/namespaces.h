/* Makes namespaces and gives them their users. It is for set-up, and errors fail the sandbox. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Like fork, with the child in new namespaces. */
pid_t fork_into_namespaces(unsigned long namespaces);
pid_t try_fork_into_namespaces(unsigned long namespaces); /* or -1 */

/*
 * Gives the child's user namespace the caller's identity. Root keeps every user and group.
 * Returns false, with errno, if the host refuses.
 */
bool map_identity(pid_t child);

/* Maps each range that our own namespace has onto itself. Only a privileged caller may. */
bool map_all_ids(pid_t child, const char *name);
bool write_process_file(pid_t pid, const char *name, const char *text);

/* Enters the user namespace that owns another namespace, and so gains every capability there. */
void enter_owner_of(int namespace);
