/* Making namespaces and the mounts in them. For set-up only; errors fail the sandbox. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Like fork, with the child in new namespaces. */
pid_t fork_into_namespaces(unsigned long namespaces);

/* Gives the child's user namespace the caller's identity. Root keeps every user and group. */
void map_identity(pid_t child);

/* Maps each range that our own namespace has onto itself. Only a privileged caller may. */
bool map_all_ids(pid_t child, const char *name);
bool write_process_file(pid_t pid, const char *name, const char *text);

/* Enters the user namespace that owns another namespace, and so gains every capability there. */
void enter_owner_of(int namespace);

/* Detached mounts. A size of 0 is the kernel's default. */
int make_tmpfs(const char *mode, uint64_t size);
int make_procfs(void);
int make_writable_procfs(const char *subset); /* NULL for all of it */

void attach_mount(int mount, int directory, const char *path);
void make_mount_read_only(int mount);

/* Makes a detached mount the root of this mount namespace, and drops all that was there. */
void enter_root(int mount);
