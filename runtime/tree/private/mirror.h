/*
 * Under `--changes`, repeats each change to an overlay in its upper layer on the host, in the
 * format of Linux's overlay file system. Lookups never go there: the tree in memory has the
 * answers.
 *
 * A file is saved there, with its parents, before it is first changed, and its bytes live there
 * from then on. A change to names is made in memory first, and then as one step on the host. If
 * that fails, the attempt is undone. If its process is killed, the step is repeated.
 *
 * All of this is for attempts, and does nothing on any other mount.
 */
#pragma once

#include "tree/private/lookup.h"

static inline bool is_mirrored(const struct node *node) {
    return node_mount(node)->keeps_changes;
}

/*
 * These come last in an attempt, after the change in memory, and commit it. A regular file that is
 * made with `opened` is opened under `flags`, and the caller releases that.
 */
long mirror_make(const struct entry *entry, int flags, struct description **opened);
long mirror_link(const struct entry *added, const struct description *unnamed);
long mirror_times(struct node *node);
/* The mode, the owner and the access lists. */
long mirror_rights(struct node *node, bool is_for_chmod);

/* These two go before the change in memory, while the names still stand, and mirror_finish after
 * it. */
long mirror_prepare_removal(const struct found *found);
long mirror_prepare_rename(const struct found *from, const struct found *to, unsigned flags);
long mirror_finish(const struct node *directory);

void mirror_repeat_step(void);

/* Takes the times that the host has given a saved file, which are those that `changes apply` keeps.
 */
void mirror_fetch_times(struct node *node);

/* Puts the saved node's path in the request buffer, for CHANGES_BASE. */
long mirror_put_path(const struct node *node);
