#include "fs/revisions.h"

#include "fs/handles.h"
#include "fs/loans.h"
#include "fs/masks.h"
#include "fs/plugins.h"
#include "fs/policy_paths.h"
#include "fs/staging.h"
#include "fs/threads.h"
#include "fs/tree.h"
#include "fs/turns.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/service/live.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ANSWER_SIZE = 64 * 1024
};

static int manager = -1;

/* A word, and then texts that each end with NUL. */
static struct {
    size_t size;
    char bytes[ANSWER_SIZE];
} answer;

static bool refuse(const char *path, const char *cause) {
    answer.size =
        (size_t)snprintf(answer.bytes, sizeof answer.bytes, "%c%s %s", LIVE_REFUSED, path, cause);
    return false;
}

/* Tells the manager of a step: what it is, the plan's path, where that leads, and its staged path.
 */
static bool add_step(const char *step, const char *path, const char *place, const char *staged_name,
                     const char *below) {
    size_t room = sizeof answer.bytes - answer.size;
    size_t size = (size_t)snprintf(answer.bytes + answer.size, room, "%s%c%s%c%s%c%s%s", step, 0,
                                   path, 0, place, 0, staged_name, below) +
                  1;
    answer.size += size;
    return size <= room || refuse(path, "is one change too many");
}

static bool prepare_hiding(const struct plan_mount *spec, const char **resolved) {
    struct place place;
    if (policy_path_resolve(spec->path, RESOLVE_NAME, &place) != 0) {
        return refuse(spec->path, "cannot be looked up");
    }
    if (place.node || place.length == 0) {
        return refuse(spec->path, "holds other mounts");
    }
    if (loans_may_reveal(place.path)) {
        return refuse(spec->path, "holds a file that the workload was handed or watches");
    }
    *resolved = must_copy(place.path);
    bool needs_mask = mask_is_needed(&place);
    if (needs_mask && !layers.has_namespaces) {
        return has_other_spelling(&place) ? refuse(spec->path, "has other spellings")
                                          : add_step("mask", spec->path, place.path, "", "");
    }
    return add_step("mask", spec->path, place.path, needs_mask ? place.mount->staged_name : "",
                    needs_mask ? place.path + place.mount_length : "");
}

static bool prepare_access(const struct plan_mount *spec, const struct mount *mount) {
    if (!mount->backend || !mount->writable || spec->writable) {
        return true;
    }
    /* Only a mount of the kernel's knows whether the guest can still write to a file. */
    return layers.has_namespaces
               ? add_step("read-only", spec->path, "", mount->staged_name, "")
               : refuse(spec->path, "becomes read-only, and this host has no namespaces");
}

/* `places` gets where each new mount's path leads. */
static bool prepare(const struct plan *next, const char **places) {
    answer.bytes[0] = LIVE_AGREED;
    answer.size = 1;
    bool fits = true;
    for (size_t i = 0; i < next->mount_count && fits; i++) {
        const struct plan_mount *spec = &next->mounts[i];
        bool is_new = i >= plan->mount_count;
        fits = is_new ? prepare_hiding(spec, &places[i]) : prepare_access(spec, tree_mount(i));
    }
    return fits;
}

static void commit(const struct plan *next, const char **places) {
    tree_revise(next, places);
    for (size_t i = plan->mount_count; i < next->mount_count; i++) {
        /* An open directory would lead past the new mount, and an open file is hidden now. */
        handles_close_beneath(places[i]);
    }
    live_apply(next);
}

static void revise(void) {
    bool is_quiet = turns_pause();
    handles_close_released();
    const struct plan *next = live_next_plan();
    static const char *places[LIVE_MAX_MOUNTS];
    bool fits = is_quiet ? prepare(next, places)
                         : refuse("a file", "has not answered the workload for 10 s");
    plugins_release();
    if (write(manager, answer.bytes, answer.size) > 0 && fits &&
        live_receive(manager) == LIVE_COMMIT) {
        commit(next, places);
        live_acknowledge(manager);
    }
    turns_continue();
}

static _Noreturn void await_manager(void) {
    while (live_receive(manager) == LIVE_PREPARE) {
        lock_take();
        revise();
        lock_release();
    }
    _exit(EXIT_SANDBOX_FAILED); /* A sandbox does not outlive its manager. */
}

static void send_roots(void) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (tree_shows(tree_mount(i)) && staging_passes_root(tree_mount(i))) {
            send_descriptor(manager, tree_mount(i)->fd);
        }
    }
}

void revisions_start(int mount_namespace) {
    manager = plan->manager.fs_fd;
    threads_start(await_manager);
    FILE *layout =
        fdopen((int)must(memfd_create("liteshield-layout", 0), "describe the mounts"), "w");
    must(layout ? 0 : -1, "describe the mounts");
    tree_describe(layout);
    must(fflush(layout), "describe the mounts");
    send_descriptor(manager, mount_namespace);
    send_descriptor(manager, staging_root());
    send_descriptor(manager, fileno(layout));
    (void)fclose(layout);
    send_roots();
}
