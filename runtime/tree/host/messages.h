/* How a walk's path goes to fs, and a link comes back. */
#pragma once

#include "requests.h"
#include "tree/walk.h"

/* Puts the first `length` bytes of the path at `offset` in the request buffer. Returns the base. */
static inline int64_t put_prefix(const struct walk *walk, size_t length, size_t offset) {
    char *end = (char *)memcpy(request_buffer() + offset, walk->path, length) + length;
    *end = '\0';
    return walk->start ? handle_of(walk->start) : 0;
}

/* What the whole path takes of the buffer, with its NUL. */
static inline size_t path_size(const struct walk *walk) {
    return walk->length + (walk->trailing_slash ? 2 : 1);
}

static inline int64_t put_path_at(const struct walk *walk, size_t offset) {
    int64_t base = put_prefix(walk, walk->length, offset);
    if (walk->trailing_slash) {
        memcpy(request_buffer() + offset + walk->length, "/", sizeof "/");
    }
    return base;
}

static inline int64_t put_path(const struct walk *walk) {
    return put_path_at(walk, 0);
}

static inline int follow_flags(const struct walk *walk) {
    return walk->follows ? 0 : AT_SYMLINK_NOFOLLOW;
}

/* Unlike request_buffer, this leaves what is in the buffer valid. */
static inline const struct file_reply *last_reply(void) {
    return (const struct file_reply *)current_thread()->request->buffer;
}

/* Follows the link that the last reply describes, in the first `length` bytes of the path. */
static inline long follow_replied_link(struct walk *walk, size_t length) {
    const struct file_reply *reply = last_reply();
    size_t end = length - smaller(reply->tail, length);
    if (reply->description) {
        return walk_follow_to_open_file(walk, end, reply->description);
    }
    return walk_follow_link(walk, end, reply->target, smaller(reply->target_length, PATH_MAX));
}

/* Takes the result of a request about the whole path. */
static inline long finish_request(struct walk *walk, long result) {
    return result == -FS_LINK ? follow_replied_link(walk, walk->length) : result;
}

/* Sends the call for the path that is in the request buffer. */
long host_use_attribute_prepared(int64_t base, int flags, const struct attribute_call *call);
