/*
 * Who the guest sees as a file's owner.
 *
 * If root started the sandbox, owners on host mounts are the real ones. Everywhere else the host
 * knows only the caller, whose files appear to be `user`'s. A file that the guest gives to somebody
 * else is remembered here, until the sandbox ends.
 */
#include "fs/owners.h"

#include "fs/permissions.h"
#include "fs/resolve.h"
#include "fs/stored_files.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stdio.h>

enum {
    MAX_OWNED_FILES = 1 << 20,
    CHAIN_COUNT = 1 << 16,
};

uid_t own_uid;
gid_t own_gid;

/* Entry 0 ends a chain. These cost memory only where they are used. */
static struct entry {
    struct file_identity file;
    struct file_time born; /* The host may give a removed file's number to a new one. */
    struct identity owner;
    uint32_t next;
} entries[MAX_OWNED_FILES];
static uint32_t chains[CHAIN_COUNT];
static uint32_t extent = 1;
static uint32_t first_free;

/* The link that holds the file's entry, or else the end of its chain. */
static uint32_t *find_link(const struct file_status *status) {
    struct file_identity file = file_identity_of(status);
    uint32_t *link = &chains[(file.inode ^ file.device * 31) % CHAIN_COUNT];
    while (*link && !same_file(entries[*link].file, file)) {
        link = &entries[*link].next;
    }
    return link;
}

static void forget(const struct file_status *status) {
    uint32_t *link = find_link(status);
    uint32_t index = *link;
    if (index) {
        *link = entries[index].next;
        entries[index].next = first_free;
        first_free = index;
    }
}

static int remember(const struct file_status *status, struct identity owner) {
    struct identity usual = plan->identities.list[0];
    forget(status);
    if (owner.uid == usual.uid && owner.gid == usual.gid) {
        return 0;
    }
    if (!first_free && extent == MAX_OWNED_FILES) {
        return -EDQUOT;
    }
    uint32_t index = first_free ? first_free : extent++;
    first_free = entries[index].next;
    entries[index] = (struct entry){file_identity_of(status), status->born, owner, 0};
    *find_link(status) = index;
    return 0;
}

bool owners_are_real(const struct mount *mount) {
    return plan->identities.count == 0 || is_stored(mount) ||
           (own_uid == 0 && mount->spec && mount_shows_host(mount->spec));
}

/*
 * An ordinary user's namespace cannot tell the other owners apart, and a sandbox without one does
 * not either. Nearly all such files are root's, and programs such as ssh check that they are.
 */
static uint32_t shown_id(uint32_t id, uint32_t own, uint32_t shown_for_own) {
    if (id == own) {
        return shown_for_own;
    }
    return own_uid == 0 ? id : 0;
}

/* An overlay's file is born again when it is first changed, and only the sandbox removes one. */
static bool is_about(const struct entry *entry, const struct place *place) {
    const struct file_time *born = &place->status.born;
    return (place->mount->spec && mount_is_layered(place->mount->spec)) ||
           (entry->born.seconds == born->seconds && entry->born.nanos == born->nanos);
}

static void translate_hosts(struct place *place) {
    struct file_status *status = &place->status;
    bool real = owners_are_real(place->mount);
    struct identity usual = real ? (struct identity){own_uid, own_gid} : plan->identities.list[0];
    place->status.is_foreign = own_uid != 0 && status->uid != own_uid;
    status->uid = shown_id(status->uid, own_uid, usual.uid);
    status->gid = shown_id(status->gid, own_gid, usual.gid);

    const struct entry *entry = real ? entries : &entries[*find_link(status)];
    if (entry != entries && is_about(entry, place)) {
        status->uid = entry->owner.uid;
        status->gid = entry->owner.gid;
    }
}

void owners_translate(struct place *place) {
    place->host_owner = (struct identity){place->status.uid, place->status.gid};
    if (!is_stored(place->mount)) { /* Its owners are stored as the guest sees them. */
        translate_hosts(place);
    }
    if (place->mount->backend->name_owner) {
        place->mount->backend->name_owner(place, &place->status);
    }
}

bool owners_is_listed(bool group, uint32_t id) {
    if (plan->identities.count == 0) {
        return own_uid == 0 || id == (group ? own_gid : own_uid);
    }
    return identities_have(&plan->identities, group, id);
}

bool owners_may_own(const struct mount *mount, bool group, uint32_t id) {
    bool is_scratch =
        mount->spec && (mount->spec->type == MOUNT_TMPFS || mount_is_layered(mount->spec));
    return owners_is_listed(group, id) ||
           (identities_are_open(&plan->identities) && is_scratch && !owners_are_real(mount));
}

static uint32_t id_in(struct identity identity, bool group) {
    return group ? identity.gid : identity.uid;
}

uint32_t owners_id_for_guest(const struct mount *mount, bool group, uint32_t id) {
    bool is_ours = id == (group ? own_gid : own_uid);
    return is_ours && !owners_are_real(mount) ? id_in(plan->identities.list[0], group) : id;
}

bool owners_id_for_host(const struct mount *mount, bool group, uint32_t *id) {
    if (owners_are_real(mount)) {
        return owners_is_listed(group, *id);
    }
    if (*id != id_in(plan->identities.list[0], group)) {
        return false;
    }
    *id = group ? own_gid : own_uid;
    return true;
}

int owners_change(const struct place *place, uid_t user, gid_t group) {
    if (owners_are_real(place->mount)) {
        /* The caller's other groups are not the guest's to give. */
        bool may_give =
            own_uid == 0 || is_stored(place->mount) || group == (gid_t)-1 || group == own_gid;
        return may_give ? place->mount->backend->change_owner(place, user, group) : -EPERM;
    }
    if (place->status.is_foreign) {
        return -EPERM;
    }
    return remember(&place->status,
                    (struct identity){user == (uid_t)-1 ? place->status.uid : user,
                                      group == (gid_t)-1 ? place->status.gid : group});
}

/*
 * The kernel drops the set-group-ID bit for a group that we are not in. The capability against that
 * would also keep set-ID bits through writes, so the directory is ours for a moment instead.
 */
int owners_change_mode(const struct place *place, mode_t mode) {
    const struct backend *backend = place->mount->backend;
    bool borrows = permissions_are_emulated() && !place->mount->is_upper &&
                   !is_stored(place->mount) && owners_are_real(place->mount) && mode & S_ISGID &&
                   S_ISDIR(place->status.mode) &&
                   backend->change_owner(place, (uid_t)-1, own_gid) == 0;
    int error = backend->change_mode(place, mode);
    int returned = borrows ? backend->change_owner(place, (uid_t)-1, place->status.gid) : 0;
    return error ? error : returned;
}

int owners_note_created(struct place *place) {
    if (!permissions_are_emulated() || place->mount->is_upper) {
        return 0;
    }
    struct credentials caller = permissions_caller(place->call);
    /* The guest may have changed them since they were checked. */
    if (!owners_may_own(place->mount, false, caller.user.file) ||
        !owners_may_own(place->mount, true, caller.group.file)) {
        caller.user.file = plan->identities.list[0].uid;
        caller.group.file = plan->identities.list[0].gid;
    }
    struct place parent;
    bool inherits_group = look_at_parent(place, &parent) == 0 && parent.status.mode & S_ISGID;
    if (place->mount->backend->stat(place, &place->status) < 0) {
        return 0; /* Someone outside has removed it again. */
    }
    return owners_change(place, caller.user.file,
                         inherits_group ? parent.status.gid : caller.group.file);
}

void owners_note_removed(const struct place *place) {
    if (place->found && !owners_are_real(place->mount) &&
        (place->status.links <= 1 || S_ISDIR(place->status.mode))) {
        forget(&place->status);
    }
}
