/*
 * Hides what the `hide` patterns match. Such a place is given another mount, a cover, which has the
 * backend of a `hidden` entry, so every request treats the two alike.
 */
#pragma once

#include "fs/backend.h"

/* For set-up, with the plan's mounts. It fails the sandbox if one would show what another hides. */
void hidden_prepare(struct mount *mounts);

/*
 * For a place that has been located in a mount with `progress`. Where the patterns hide only a
 * folder of that name, or only a file, the place keeps its mount until `hidden_settle`.
 */
void hidden_locate(struct place *place);

/* Covers the place, and says so, if it is hidden for a file of this type. */
bool hidden_settle(struct place *place, mode_t type);

bool hidden_has_name(const struct progress *directory, const char *name, mode_t type);

/* 0 if moving a directory between the places leaves the same files hidden in it. */
int hidden_check_move(const struct place *from, const struct place *to);
