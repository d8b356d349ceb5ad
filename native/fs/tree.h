/* The mount tree, which only a live update changes after set-up. */
#pragma once

#include "fs/backend.h"

#include <stdio.h>

struct node {
    const char *name;
    const struct mount *mount; /* NULL if the node only leads to others */
    struct node *children;
    struct node *sibling;
    uint16_t guest_index; /* in the guest's copy, or 0 if a live update has added it */
};

void tree_build(int procfs);

/* Finishes that, once the volumes and plugins are loaded, and tells the guest. */
void tree_settle(void);

/* The mount for an index into the plan's. One that was skipped has no backend. */
struct mount *tree_mount(size_t index);

/* False for one that was skipped, or whose place a later one has taken. */
bool tree_shows(const struct mount *mount);

/* For joined sandboxes: each mount as the six texts of a struct plan_placement, with their NULs.
 */
void tree_describe(FILE *stream);

/* Takes the next plan's mounts. `places` says, by index, where the path of each new one leads. */
void tree_revise(const struct plan *next, const char *const *places);

const struct node *node_child(const struct node *node, const char *name, size_t length);

/* Sets the place's mount and node from its path, and drops its start if that no longer fits. */
void tree_locate(struct place *place);
