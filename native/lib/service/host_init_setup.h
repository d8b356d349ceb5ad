/* What the launcher gives the host engine's init, besides a `core_setup`. */
#pragma once

#include "lib/confine/cgroup_entry.h"

#include <signal.h>
#include <sys/resource.h>

/* See host/init/terminal.h. */
struct terminal_setup {
    int fd; /* the caller's terminal, opened anew so that it can be non-blocking; or -1 */
    bool is_relayed[STREAM_COUNT];
    bool starts_in_background;
};

/* What the launcher has changed for its own sake, and the workload gets back. */
struct caller_state {
    sigset_t signal_mask;
    bool ignores_children;
    mode_t umask;
    struct rlimit open_files;
    bool has_stream[STREAM_COUNT];
};

struct host_init_setup {
    int socket;             /* to the broker */
    int discards_fd;        /* see discards.h; or -1 */
    bool is_mapped_by_root; /* so that the sandbox's users are the host's own */
    struct cgroup_entry cgroups;
    struct terminal_setup terminal;
    struct caller_state caller;
};
