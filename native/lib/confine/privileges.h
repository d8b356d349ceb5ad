/* The last steps of every process's set-up. Each one is for good, and fails the sandbox on error.
 */
#pragma once

#include <linux/filter.h>
#include <stdint.h>
#include <sys/types.h>

uint64_t held_capabilities(void);

/* Lets the next program of this process start with them all, as only user 0 otherwise would. */
void keep_capabilities_across_exec(void);

/* Keeps only the capabilities in the mask, and makes sure that exec grants none. */
void drop_capabilities(uint64_t kept);

/* Names a trusted process and hides its memory from processes of the same user. */
void become_private_process(const char *name);

/* The process gets the signal when its parent ends. A later change of its user undoes that. */
void follow_parent(pid_t parent, int signal_number);

/* Applies to every thread of the process. */
void install_filter(const struct sock_fprog *filter);

/* Applies to the calling thread, and returns the listener. */
int install_listening_filter(const struct sock_fprog *filter);

/* For a call of the plan's filter that is safe, or needed, only under other layers than ours. */
void forbid_call(int number);

void forbid_named_unix_sockets(void);

/* Turns the doorbell into a notification, and returns the listener. */
int install_doorbell_filter(void);

/* For a process that stays in the host's PID namespace: it can signal only itself and these two. */
void restrict_kill(pid_t child, pid_t other_child);
