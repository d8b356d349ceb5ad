/*
 * Who a guest process is. These users exist only inside the sandbox: on the host every process acts
 * as the caller. The guest can claim any of them, so they make programs work and confine nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_GROUPS = 64,
    MAX_IDENTITIES = 64,
    NOBODY_ID = 65534, /* as which Linux also shows a user that a namespace does not map */
};

struct identity {
    uint32_t uid;
    uint32_t gid;
};

struct id_set {
    uint32_t real;
    uint32_t effective;
    uint32_t saved;
    uint32_t file;
};

struct credentials {
    struct id_set user;
    struct id_set group;
    uint32_t group_count;
    uint32_t groups[MAX_GROUPS];
    /* The runtime's. Of all capabilities, only those to change IDs are kept track of. */
    uint32_t permitted_capabilities;
    uint32_t effective_capabilities;
    bool keeps_capabilities;
};

/* The policy's `user` and then its `users`. There are none if it has neither key. */
struct identities {
    uint32_t count;
    struct identity list[MAX_IDENTITIES];
};

/* A workload that starts as root can take any ID. Only those of the list can own a host file. */
static inline bool identities_are_open(const struct identities *known) {
    return known->count > 0 && known->list[0].uid == 0;
}

/* Whether two processes can be different users. */
static inline bool identities_vary(const struct identities *known) {
    return known->count > 1 || identities_are_open(known);
}

static inline bool identities_have(const struct identities *known, bool group, uint32_t id) {
    for (uint32_t i = 0; i < known->count && i < MAX_IDENTITIES; i++) {
        if ((group ? known->list[i].gid : known->list[i].uid) == id) {
            return true;
        }
    }
    return false;
}
