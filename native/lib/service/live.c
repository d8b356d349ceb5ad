/*
 * A confined process cannot grow its heap, so the memory for updates is reserved during set-up.
 * Two revisions take turns at holding the plan in force and the next one, so that updates do not
 * add up. Texts are not copied: they stay in the control block, whose slots are never reused.
 *
 * A request that waits for a plugin may keep a pointer to a plan or a mount over several updates.
 * Those therefore have fixed places in a revision, where the pointer still finds the same mount.
 */
#include "lib/service/live.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    WORKSPACE_SIZE = 4 * 1024 * 1024
};

struct workspace {
    _Alignas(max_align_t) char bytes[WORKSPACE_SIZE];
};

struct revision {
    struct plan plan;
    struct plan_mount mounts[LIVE_MAX_MOUNTS];
    struct workspace for_parsing;
};

static struct {
    struct revision revisions[2];
    /* For what the caller adds for good, such as a hidden path. Most updates touch none of it. */
    struct workspace lasting[CONTROL_BLOCK_SLOTS];
} * reserved;

uint32_t live_revision;
static char *control_block;

void live_setup(void) {
    control_block = mmap(NULL, (size_t)CONTROL_BLOCK_SLOTS * CONTROL_BLOCK_SLOT_SIZE, PROT_READ,
                         MAP_SHARED, plan->manager.control_block_fd, 0);
    reserved = mmap(NULL, sizeof *reserved, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    must(control_block == MAP_FAILED || reserved == MAP_FAILED ? -1 : 0, "map the control block");
    madvise(reserved, sizeof *reserved, MADV_NOHUGEPAGE);
}

/* Mounts keep their indices, which reports carry. They can become read-only, and hidden ones come.
 */
static void revise_mounts(struct revision *revision, const struct plan *given) {
    if (plan->mount_count + given->mount_count > LIVE_MAX_MOUNTS) {
        fail(NULL, "a live update has too many mounts");
    }
    struct plan *next = &revision->plan;
    next->mounts = revision->mounts;
    memcpy(next->mounts, plan->mounts, plan->mount_count * sizeof *next->mounts);
    for (const struct plan_mount *mount = given->mounts; mount < given->mounts + given->mount_count;
         mount++) {
        const struct plan_mount *known = plan_mount_at(plan, mount->path);
        if (known) {
            struct plan_mount *kept = &next->mounts[known - plan->mounts];
            kept->writable &= mount->writable;
            kept->audited = mount->audited;
            kept->origin = mount->origin;
        } else if (mount->type == MOUNT_HIDDEN) {
            next->mounts[next->mount_count++] = *mount;
        } else {
            fail(NULL, "a live update cannot mount %s", mount->path);
        }
    }
}

const struct plan *live_next_plan(void) {
    size_t slot = live_revision + 1;
    uint32_t size = CONTROL_BLOCK_SLOT_SIZE;
    if (slot < CONTROL_BLOCK_SLOTS) {
        memcpy(&size, control_block + slot * CONTROL_BLOCK_SLOT_SIZE, sizeof size);
    }
    if (size > CONTROL_BLOCK_SLOT_SIZE - sizeof size) {
        fail(NULL, "a live update does not fit the control block");
    }
    struct revision *revision = &reserved->revisions[slot % 2];
    allocate_from(&revision->for_parsing, WORKSPACE_SIZE);
    struct plan given;
    plan_parse(control_block + slot * CONTROL_BLOCK_SLOT_SIZE + sizeof size, size, &given);
    allocate_from(&reserved->lasting[slot], WORKSPACE_SIZE);

    struct plan *next = &revision->plan;
    *next = *plan;
    revise_mounts(revision, &given);
    for (size_t i = 0; i < plan->port_count && i < given.port_count; i++) {
        next->ports[i].origin = given.ports[i].origin;
    }
    memcpy(next->limits, given.limits, sizeof next->limits);
    next->network_mode = given.network_mode;
    next->network_origin = given.network_origin;
    next->rules = given.rules;
    next->rule_count = given.rule_count;
    next->peers = given.peers;
    next->peer_count = given.peer_count;
    next->conditions = given.conditions;
    next->condition_count = given.condition_count;
    next->refusals = given.refusals;
    next->refusal_count = given.refusal_count;
    next->operations = given.operations;
    next->workload = given.workload;
    next->digest = given.digest;
    return next;
}

void live_apply(const struct plan *next) {
    plan = next;
    live_revision++;
}

int live_receive(int socket) {
    unsigned char word;
    ssize_t size;
    while ((size = read(socket, &word, 1)) < 0 && errno == EINTR) {
    }
    return size == 1 ? word : -1;
}

void live_acknowledge(int socket) {
    if (write(socket, &(char){LIVE_AGREED}, 1) < 0) {
        return; /* The manager is gone, which ends the sandbox. */
    }
}

bool live_serve(int socket, void (*follow)(void)) {
    if (live_receive(socket) != LIVE_COMMIT) {
        return false;
    }
    live_apply(live_next_plan());
    follow();
    live_acknowledge(socket);
    return true;
}
