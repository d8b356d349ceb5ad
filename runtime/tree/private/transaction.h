/*
 * Runs a look at, or a change to, private files. An attempt runs under the tables' lock, and is
 * undone if it fails. If it lacks something that takes a while, such as a listing of the lower
 * layer, it says so and fails. That need is met with the lock released, and the attempt is made
 * again.
 */
#pragma once

#include "tree/private/nodes.h"

long transaction_run(long (*attempt)(void *context), void *context);

/* An attempt returns this. `meet` gives 0, or the error that ends the transaction. */
long transaction_needs(long (*meet)(const struct need *need), const struct node *node);
long transaction_needs_name(long (*meet)(const struct need *need), const struct node *directory,
                            const char *name, size_t length);

/* For what changes private files under the lock by itself: commits, or undoes after an error. */
long transaction_finish(long result);

/* For whoever has taken the lock over from a dead owner: before the tables are counted, and after.
 */
void transaction_recover(void);
void transaction_finish_recovery(void);
