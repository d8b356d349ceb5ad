/*
 * Reads what an earlier run left in the upper layers on the host into the tree in memory, for
 * `--resume`. That may have been Linux's overlay file system too. Fs lists no name there that the
 * policy hides or mounts over, so those stay as the policy says.
 */
#pragma once

/* Runs once, in the first process, before any private file is looked at. A failure is fatal. */
void resume_changes(void);
