/*
 * Remembers where the guest has been lent something that fs cannot take back: a descriptor, which
 * may live on in a mapping, or a watch. Such a path cannot be hidden while the sandbox runs. The
 * record has a fixed size and errs only by saying yes. It is kept only under a manager.
 */
#pragma once

#include <stdbool.h>

void loans_note(const char *path);

/* A watch on a directory also tells of the names in it. */
void loans_note_watch(const char *path);

void loans_follow_rename(const char *first, const char *second, bool exchange);

bool loans_may_reveal(const char *path);
