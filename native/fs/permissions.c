/*
 * Linux's permission checks, for a sandbox whose users the host does not know. They come on top of
 * the host's own and the policy's, so a guest that lies about who it is gains only what the caller
 * and the policy allow anyway.
 */
#include "fs/permissions.h"

#include "fs/denials.h"
#include "fs/owners.h"
#include "fs/resolve.h"
#include "lib/service/service.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Where one ordinary user stands for another, the host's checks are already the right ones. */
bool permissions_are_emulated(void) {
    const struct identities *known = &plan->identities;
    return known->count > 1 || (known->count == 1 && (own_uid == 0 || known->list[0].uid == 0));
}

struct credentials permissions_caller(const struct call *call) {
    struct credentials guest = shared->credentials[call->guest.process % MAX_PROCESSES];
    __asm__ volatile("" : "+m"(guest));
    guest.group_count = guest.group_count < MAX_GROUPS ? guest.group_count : MAX_GROUPS;
    if (call->uses_real_identity) {
        guest.user.file = guest.user.real;
        guest.group.file = guest.group.real;
    }
    /* Where the guest can be root, no other ID that it claims gives it more. */
    const struct identities *known = &plan->identities;
    bool is_listed = identities_have(known, false, guest.user.file) &&
                     identities_have(known, true, guest.group.file);
    if (!is_listed && !identities_are_open(known)) {
        guest.user.file = known->list[0].uid;
        guest.group.file = known->list[0].gid;
    }
    return guest;
}

/* Finds the caller, unless no check applies to it. The runtime checks its private files itself. */
static bool is_checked(const struct place *place, struct credentials *caller) {
    if (!place->call || !permissions_are_emulated() || place->mount->is_private) {
        return false;
    }
    *caller = permissions_caller(place->call);
    return caller->user.file != 0;
}

static bool is_member(const struct credentials *caller, uint32_t group) {
    bool member = caller->group.file == group;
    for (uint32_t i = 0; i < caller->group_count; i++) {
        member |= caller->groups[i] == group;
    }
    return member;
}

/* The owner of a foreign file is unknown, so its check is left to the host. */
static int check_mode(const struct credentials *caller, const struct place *place, int mode) {
    uint32_t granted = place->status.mode;
    if (caller->user.file == place->status.uid) {
        granted >>= 6;
    } else if (is_member(caller, place->status.gid)) {
        granted >>= 3;
    }
    return place->status.is_foreign || (granted & (uint32_t)mode) == (uint32_t)mode ? 0 : -EACCES;
}

int permit_access(const struct place *place, int mode) {
    struct credentials caller;
    return is_checked(place, &caller) ? check_mode(&caller, place, mode) : 0;
}

int permit_search(const struct place *place) {
    struct credentials caller;
    if (!is_checked(place, &caller)) {
        return 0;
    }
    size_t first = place->start ? place->start_length : place->mount_length;
    struct place directory = *place;
    while (directory.length > first) {
        if (look_at_parent(&directory, &directory) == 0 && S_ISDIR(directory.status.mode) &&
            check_mode(&caller, &directory, X_OK) < 0) {
            return -EACCES;
        }
    }
    return 0;
}

void permissions_describe(const struct place *place) {
    const uint32_t everyone = S_IXUSR | S_IXGRP | S_IXOTH;
    struct place parent;
    bool lets_all_search =
        !identities_vary(&plan->identities) || place->length == place->mount_length ||
        (look_at_parent(place, &parent) == 0 && (parent.status.mode & everyone) == everyone);
    /* A hidden path is asked about each time, so that each try is reported. */
    bool is_hidden = place->mount->backend == &hidden_backend;
    place->call->detail = lets_all_search && !is_hidden ? FS_DETAIL_MAY_KEEP : 0;
}

/* A new file gets the caller's IDs. */
static int permit_as_new_owner(const struct place *place) {
    if (!place->call || !identities_are_open(&plan->identities) || place->mount->is_private) {
        return 0;
    }
    struct credentials caller = permissions_caller(place->call);
    if (!owners_may_own(place->mount, false, caller.user.file)) {
        return deny_owner(place, caller.user.file);
    }
    return owners_may_own(place->mount, true, caller.group.file)
               ? 0
               : deny_owner(place, caller.group.file);
}

int permit_name_change(const struct place *place) {
    struct credentials caller;
    struct place parent;
    int error = place->found ? 0 : permit_as_new_owner(place);
    if (error) {
        return error;
    }
    if (!is_checked(place, &caller) || look_at_parent(place, &parent) < 0) {
        return 0;
    }
    if (check_mode(&caller, &parent, W_OK | X_OK) < 0) {
        return -EACCES;
    }
    bool owns_one = caller.user.file == parent.status.uid || caller.user.file == place->status.uid;
    return place->found && parent.status.mode & S_ISVTX && !owns_one ? -EPERM : 0;
}

int permit_owner(const struct place *place) {
    struct credentials caller;
    return is_checked(place, &caller) && caller.user.file != place->status.uid ? -EPERM : 0;
}

int permit_new_owner(const struct place *place, uid_t user, gid_t group) {
    bool changes_user = user != (uid_t)-1 && user != place->status.uid;
    bool changes_group = group != (gid_t)-1 && group != place->status.gid;
    if (plan->identities.count == 0 || (user == (uid_t)-1 && group == (gid_t)-1)) {
        return 0;
    }
    struct credentials caller = permissions_caller(place->call);
    if (caller.user.file != 0 && (caller.user.file != place->status.uid || changes_user ||
                                  (changes_group && !is_member(&caller, group)))) {
        return -EPERM;
    }
    if (changes_user && !owners_may_own(place->mount, false, user)) {
        return deny_owner(place, user);
    }
    return changes_group && !owners_may_own(place->mount, true, group) ? deny_owner(place, group)
                                                                       : 0;
}
