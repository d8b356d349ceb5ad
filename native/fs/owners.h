/* Who the guest sees as a file's owner. */
#pragma once

#include "fs/backend.h"

/* The caller's identity, which the service shares. */
extern uid_t own_uid;
extern gid_t own_gid;

/* Changes the owner in a place's status from the host's to what the guest sees. */
void owners_translate(struct place *place);
/* Whether the guest sees and sets the owners that the mount's files really have. */
bool owners_are_real(const struct mount *mount);
/* Whether the policy has the user or group. Without `user` and `users`, root has them all. */
bool owners_is_listed(bool group, uint32_t id);
/* The same, or any ID of a virtual root's on a mount that ends with the sandbox. */
bool owners_may_own(const struct mount *mount, bool group, uint32_t id);
/* For an access list. The second fails if the policy has no such ID on the host. */
uint32_t owners_id_for_guest(const struct mount *mount, bool group, uint32_t id);
bool owners_id_for_host(const struct mount *mount, bool group, uint32_t *id);

int owners_change(const struct place *place, uid_t user, gid_t group);
int owners_change_mode(const struct place *place, mode_t mode);
/* Gives a new file to the caller. */
int owners_note_created(struct place *place);
void owners_note_removed(const struct place *place);
