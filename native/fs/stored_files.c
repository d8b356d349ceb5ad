#include "fs/stored_files.h"

#include "fs/owners.h"
#include "fs/permissions.h"
#include "lib/service/service.h"

#include <sys/statvfs.h>
#include <unistd.h>

enum {
    FLAGS_ARE_VALID = 0x20 /* ST_VALID, which the C library keeps to itself */
};

struct identity stored_usual_owner(void) {
    return plan->identities.count ? plan->identities.list[0] : (struct identity){own_uid, own_gid};
}

uint32_t stored_shown_id(uint32_t id, bool group) {
    bool knows_everyone = plan->identities.count == 0 && own_uid == 0;
    if (knows_everyone || identities_have(&plan->identities, group, id)) {
        return id;
    }
    return group ? stored_usual_owner().gid : stored_usual_owner().uid;
}

int stored_permit(mode_t mode, int access) {
    if (own_uid == 0 || permissions_are_emulated()) {
        return access & X_OK && !S_ISDIR(mode) && !(mode & 0111) ? -EACCES : 0;
    }
    return (int)(mode >> 6 & (mode_t)access) == access ? 0 : -EACCES;
}

int stored_permit_owner(uid_t user, gid_t group) {
    bool gives_away =
        (user != (uid_t)-1 && user != own_uid) || (group != (gid_t)-1 && group != own_gid);
    return gives_away && own_uid != 0 && plan->identities.count == 0 ? -EPERM : 0;
}

bool stored_is_valid_time(struct timespec time) {
    return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
           (time.tv_nsec >= 0 && time.tv_nsec < 1000L * 1000 * 1000);
}

long stored_mount_flags(const struct mount *mount) {
    return FLAGS_ARE_VALID | ST_NOSUID | ST_NODEV | ST_NOATIME | (mount->writable ? 0 : ST_RDONLY);
}

int stored_set_append(struct handle *handle, bool append) {
    handle->flags = append ? handle->flags | O_APPEND : handle->flags & ~O_APPEND;
    return 0;
}
