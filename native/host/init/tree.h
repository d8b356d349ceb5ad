/* Builds the workload's files in init's mount namespace, and makes them init's root. */
#pragma once

#include <stdbool.h>

/* `procfs` is the guest's, detached. Returns the staging root. */
int tree_enter(int procfs, bool is_joinable);

/* For a joined sandbox: takes a copy of the workload's tree, with its own processes in /proc. */
void tree_join(int procfs);

/* Tells the manager that the sandbox is set up, and gives it what joining takes. */
void tree_hand_over(int staging);
