/*
 * The caller's terminal never becomes the workload's own. An interactive workload gets a
 * pseudo-terminal of the sandbox, with job control and /dev/tty, and init relays between the two.
 * Any other keeps the caller's streams as they are. Without a relay, every function does nothing.
 */
#pragma once

#include "lib/service/host_init_setup.h"

/* In init, which leads a session and has the tree as its root. Events get the tag `source`. */
void terminal_open(const struct terminal_setup *setup, uint32_t source);

/* Adds the descriptors that init must keep, and returns the list's new end. */
int *terminal_list_descriptors(int *list);

/* In the workload's process, which leads a group. */
void terminal_take_foreground(void);

void terminal_relay(void);

/* Follows a signal from the launcher. Returns whether the kernel has now told the workload. */
bool terminal_follow_signal(int number);

/* The group that has the workload's terminal, or 0. */
int terminal_foreground_group(void);

/* Delivers what the workload has written, and gives the caller's terminal its modes back. */
void terminal_release(void);
