/*
 * The plans of the fs target, over the sources of file_tree.h. All have the same common mounts, and
 * each adds what one way of running a sandbox brings.
 *
 * No remote file system can be mounted in the harness's isolation. So the linker redirects the
 * question whether a source is remote, and REMOTE_SOURCE is.
 */
#pragma once

#include "lib/plan/plan.h"

struct variant {
    unsigned caller;
    uint32_t identity_count;
    enum engine engine;
    bool audit;
    bool keeps_changes; /* It has an overlay under `--changes`, and blocks some requests elsewhere.
                         */
    bool hides_by_pattern; /* in the writable mount: *.key everywhere, and one folder */
    bool is_managed;
    bool lacks_namespaces;
    bool joins; /* The guest's service has joined that of a managed workload. */
    bool polls;
};

enum {
    VARIANT_COUNT = 9,
};

extern const struct variant variants[VARIANT_COUNT];

/* Sets `plan` and `layers`. A mount's index is its name in the service's root. */
struct plan *fs_plan_adopt(const struct variant *variant);

/* Makes the plan that of a sandbox that joins the service which has just described its mounts. */
void fs_plan_join(struct plan *joining);
