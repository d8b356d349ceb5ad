/*
 * What a file in an upper layer on the host must not really have, since the host would act on it:
 * an owner other than the caller, set-ID bits and access lists. Extended attributes say those
 * instead, for `changes` and for a run that resumes. docs/internals/files.md has their form. Only
 * regular files and directories can have any. All of this needs the lock.
 */
#pragma once

#include "tree/private/nodes.h"

#define SOURCE_MARK MARK_PREFIX "source"
#define STATUS_MARK MARK_PREFIX "status"
#define ACCESS_ACL_MARK MARK_PREFIX "acl"
#define DEFAULT_ACL_MARK MARK_PREFIX "default-acl"

struct status_mark {
    struct identity owner;
    uint32_t mode; /* It no longer counts once Linux has given the file other permissions. */
};

static inline bool can_have_marks(const struct node *node) {
    return is_directory(node) || S_ISREG(node->status.mode);
}

/* Fs goes by path there, also to a file that the workload holds open beneath a closed directory. */
static inline mode_t mode_on_host(const struct node *node) {
    return is_directory(node) ? (node->status.mode & 07777) | S_IXUSR : node->status.mode & 01777;
}

/* For a request about the node, which is `handle`, or with CHANGES_BASE the file at its path. */
int64_t marks_put_node(const struct node *node, int64_t handle);

/* Brings them up to date. */
long marks_write(struct node *node, int64_t handle);

/* Gives a new file there the node's own extended attributes, and says where it came from. */
long marks_write_first(struct node *node, int64_t handle);
