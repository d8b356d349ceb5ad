/*
 * Finds the place that a request names. Three things each keep a guest inside its mounts. Every
 * place is located in the mount tree here, whatever the guest believes. The kernel is told to
 * follow no link and to stay beneath the mount. And the service's own root holds nothing but the
 * policy's sources, the read-only ones mounted read-only.
 */
#pragma once

#include "fs/backend.h"

enum resolve_mode {
    RESOLVE_FOLLOW,    /* A link at the end is described to the guest, like one on the way. */
    RESOLVE_NO_FOLLOW, /* unless the path ends with a slash */
    RESOLVE_NAME,      /* the name itself, as mkdir and unlink take it */
};

static inline enum resolve_mode resolve_mode_of(int64_t guest_flags) {
    return guest_flags & AT_SYMLINK_NOFOLLOW ? RESOLVE_NO_FOLLOW : RESOLVE_FOLLOW;
}

/*
 * `path` leads from the handle `guest_base`, as ipc/protocol.h says. Succeeds also when nothing is
 * there, with `found` false. At a link it gives -FS_LINK, and overwrites the request with the
 * reply.
 */
int resolve(struct call *call, int64_t guest_base, const char *path, enum resolve_mode mode,
            struct place *place);

/* The two halves of that. The first asks no backend. */
int resolve_unseen(struct call *call, int64_t guest_base, const char *path, struct place *place);
int resolve_look(struct place *place, enum resolve_mode mode);

/* The same for the request's first path. */
int resolve_request(struct call *call, int64_t guest_base, enum resolve_mode mode,
                    struct place *place);
int resolve_request_unseen(struct call *call, int64_t guest_base, struct place *place);

/* Like resolve_request, for a file that has to exist, under AT_SYMLINK_NOFOLLOW if given. */
int resolve_existing(struct call *call, int64_t guest_base, int64_t guest_flags,
                     struct place *place);

/* Puts the link's target in the reply, or the description that it names. */
long place_read_link(const struct place *place, struct file_reply *reply);

/* Cuts the place back to the first link in its path, and describes that. */
int resolve_find_link(struct place *place, struct file_reply *reply);

/* 0 if the place's parent is a directory. */
int check_parent(const struct place *place);
/* The two places may be the same. */
int look_at_parent(const struct place *place, struct place *parent);
