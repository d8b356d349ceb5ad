/*
 * Keeps a workload from choosing what a later launch mounts, reads or writes.
 *
 * A workload can put a link in the place of anything in its writable mounts. So the launcher
 * resolves each of the host's paths itself, and refuses one that crosses a link in such a folder. A
 * path that passes through one is pinned: it is opened at its real path and no link is followed, in
 * case another workload is making one at that moment. Links elsewhere are followed as usual.
 */
#pragma once

#include "lib/plan/plan.h"

/* Adds the plan's own writable mounts to its writers. It comes before the other calls. */
void links_find_writers(struct plan *loaded);

/* Pins the sources of mounts, plugins and secrets, for `plan_pinned_path`. */
void links_pin_sources(struct plan *loaded);

/* As open(2), for the path of an option. It ends the launcher if a writer could have chosen it. */
int links_open(const char *path, int flags, const char *option);

/*
 * `launcher --check-links FOLDER... -- PATH...`, for the paths that the commands open themselves.
 * For the first that is refused, it prints the indices of the path and the folder in their lists,
 * and the link, with a blank between them.
 */
_Noreturn void links_check_main(char **words);
