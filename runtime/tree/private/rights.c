#include "tree/private/rights.h"

#include "process/credentials.h"
#include "tree/private/acl.h"

#include <unistd.h>

static struct identity caller(void) {
    return (struct identity){current_credentials()->user.file, current_credentials()->group.file};
}

bool rights_are_roots(void) {
    return caller().uid == 0 || private_files()->is_setting_up;
}

bool rights_is_member(struct identity who, uint32_t group) {
    const struct credentials *own = current_credentials();
    bool member = who.gid == group;
    for (uint32_t i = 0; i < own->group_count && i < MAX_GROUPS; i++) {
        member |= own->groups[i] == group;
    }
    return member;
}

static bool include_group(uint32_t group) {
    return rights_is_member(caller(), group);
}

void rights_set_mode(struct node *node, mode_t mode) {
    if (!rights_are_roots() && !include_group(node->status.gid)) {
        mode &= ~S_ISGID;
    }
    JOURNAL_SET(node->status.mode, (node->status.mode & S_IFMT) | (mode & 07777));
}

/* The bits of rwx for somebody who does not own the file. An empty mask turns a list off. */
static long granted_to_another(struct identity who, const struct node *node,
                               const struct file_status *status, int mode) {
    long granted = -ENODATA;
    if (status->mode & S_IRWXG) {
        long result = attributes_need_all(node);
        if (result < 0) {
            return result;
        }
        granted = acl_rights(node, who, mode);
    }
    if (granted == -ENODATA) {
        granted = rights_is_member(who, status->gid) ? status->mode >> 3 : status->mode;
    }
    /* Its real group cannot be seen, so whether that lets the caller read is left to the host. */
    return status->is_foreign ? granted | (status->mode >> 3 & (R_OK | X_OK)) : granted;
}

static long check(struct identity who, const struct node *node, const struct file_status *status,
                  int mode) {
    const uint32_t any_execution = S_IXUSR | S_IXGRP | S_IXOTH;
    long granted;
    if (who.uid == 0 || private_files()->is_setting_up) {
        granted = R_OK | W_OK | (S_ISDIR(status->mode) || status->mode & any_execution ? X_OK : 0);
    } else if (who.uid == status->uid) {
        granted = status->mode >> 6;
    } else {
        granted = granted_to_another(who, node, status, mode);
    }
    if (granted < 0) {
        return granted;
    }
    return (granted & mode) == mode ? 0 : -EACCES;
}

long rights_to_access(const struct node *node, int mode) {
    return check(caller(), node, &node->status, mode);
}

long rights_by_status(const struct node *node, const struct file_status *status, int mode,
                      bool uses_real_identity) {
    const struct credentials *own = current_credentials();
    struct identity real = {own->user.real, own->group.real};
    return check(uses_real_identity ? real : caller(), node, status, mode);
}

long rights_of_owner(const struct node *node) {
    return rights_are_roots() || caller().uid == node->status.uid ? 0 : -EPERM;
}

long rights_to_change_names(const struct node *directory, const struct node *removed) {
    long result = rights_to_access(directory, W_OK | X_OK);
    if (result < 0 || !removed || !(directory->status.mode & S_ISVTX)) {
        return result;
    }
    return rights_of_owner(directory) == 0 ? 0 : rights_of_owner(removed);
}

long rights_to_give(const struct node *node, struct identity owner) {
    if (rights_are_roots() || (owner.uid == (uid_t)-1 && owner.gid == (gid_t)-1)) {
        return 0;
    }
    bool changes_user = owner.uid != (uid_t)-1 && owner.uid != node->status.uid;
    bool changes_group = owner.gid != (gid_t)-1 && owner.gid != node->status.gid;
    if (changes_user || (changes_group && !include_group(owner.gid))) {
        return -EPERM;
    }
    return rights_of_owner(node);
}
