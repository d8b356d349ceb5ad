/*
 * A mount may take the place of a host file, which then has to stay out of reach. The tree goes by
 * names, and a file system that ignores case has others for the same file. So the file is covered
 * with a mount of the kernel's as well.
 */
#pragma once

#include "fs/backend.h"

static inline bool mask_is_needed(const struct place *place) {
    return place->found && !S_ISLNK(place->status.mode) && place->mount->spec &&
           mount_shows_host(place->mount->spec);
}

/* For set-up. Without namespaces it can only fail the sandbox if there is another spelling. */
void mask_apply(const struct place *place, const struct plan_mount *replacement);

/* Whether a name on the way from the mount's root leads there in the other case too. */
bool has_other_spelling(const struct place *place);
