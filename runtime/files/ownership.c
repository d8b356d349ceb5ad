#include "files/ownership.h"

#include "process/credentials.h"

long ownership_change(struct identity *owner, uint32_t *mode, const struct change *change) {
    bool is_owner = current_credentials()->user.file == owner->uid;
    if (change->kind == CHANGE_MODE) {
        if (!is_owner && !is_superuser()) {
            return -EPERM;
        }
        *mode = change->mode & ALLPERMS;
        return 0;
    }
    struct identity given = change->owner;
    if (given.uid == (uid_t)-1 && given.gid == (gid_t)-1) {
        return 0;
    }
    given.uid = given.uid == (uid_t)-1 ? owner->uid : given.uid;
    given.gid = given.gid == (gid_t)-1 ? owner->gid : given.gid;
    bool is_modest = given.uid == owner->uid &&
                     (given.gid == owner->gid || credentials_include_group(given.gid));
    if (!is_superuser() && !(is_owner && is_modest)) {
        return -EPERM;
    }
    *owner = given;
    return 0;
}

/* Standard output and error are often one pipe. */
static uint32_t first_stream_like(uint32_t stream) {
    struct file_identity identity = file_identity_of(&shared->boot.streams[stream].status);
    uint32_t first = 0;
    while (first < stream &&
           !same_file(file_identity_of(&shared->boot.streams[first].status), identity)) {
        first++;
    }
    return first;
}

static struct ownership *ownership_of(const struct description *file) {
    if (file->kind == KIND_STREAM) {
        return &tables()->stream_ownership[first_stream_like(file->device % MAX_CALLER_STREAMS)];
    }
    /* Both ends of a pipe are one file. */
    return &end_at(file->kind == KIND_PIPE ? file->endpoint & ~1U : file->endpoint)->ownership;
}

long ownership_change_channel(struct description *file, const struct change *change) {
    struct file_status status;
    tables_lock();
    long result = file_status(file, &status);
    struct ownership changed = {.owner = {status.uid, status.gid},
                                .mode = status.mode & ALLPERMS,
                                .has_owner = true,
                                .has_mode = true};
    result = result < 0 ? result : ownership_change(&changed.owner, &changed.mode, change);
    if (result == 0) {
        *ownership_of(file) = changed;
    }
    tables_unlock();
    return result;
}

void ownership_describe(const struct description *file, struct file_status *status) {
    const struct ownership *ownership = ownership_of(file);
    if (ownership->has_owner) {
        status->uid = ownership->owner.uid;
        status->gid = ownership->owner.gid;
    }
    if (ownership->has_mode) {
        status->mode = (status->mode & S_IFMT) | ownership->mode;
    }
}
