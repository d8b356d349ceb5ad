#include "tree/private/marks.h"

#include "stubs.h"
#include "tree/host/messages.h"
#include "tree/private/acl.h"
#include "tree/private/lower.h"
#include "tree/private/mirror.h"

int64_t marks_put_node(const struct node *node, int64_t handle) {
    if (handle != CHANGES_BASE || mirror_put_path(node) < 0) {
        request_buffer()[0] = '\0';
    }
    return handle;
}

/* A value without bytes removes it. */
static long store(const struct node *node, int64_t handle, const char *name,
                  struct attribute_value value) {
    if (!value.bytes && !node->has_marks) {
        return 0;
    }
    struct attribute_call call = {.kind = value.bytes ? ATTRIBUTE_SET : ATTRIBUTE_REMOVE,
                                  .value = (guest_ptr)value.bytes,
                                  .size = value.size};
    memcpy(call.name, name, strlen(name) + 1);
    long result =
        host_use_attribute_prepared(marks_put_node(node, handle), AT_SYMLINK_NOFOLLOW, &call);
    return result == -ENODATA ? 0 : result;
}

static struct status_mark status_mark_of(const struct node *node) {
    const struct file_status *status = &node->status;
    return (struct status_mark){{status->uid, status->gid}, status->mode & 07777};
}

/* Whether fs would show the file there as the node is. A root is the source's owner's. */
static bool has_plain_status(const struct node *node) {
    struct status_mark mark = status_mark_of(node);
    struct identity shown = {shared->boot.uid, shared->boot.gid};
    if (node_mount(node)->saves_as_root) {
        shown = (struct identity){0, 0};
    }
    return mark.owner.uid == shown.uid && mark.owner.gid == shown.gid &&
           mark.mode == mode_on_host(node) && !is_root_node(node);
}

/* A user attribute can be set only on what its owner may write. */
static long set_closed_mode(const struct node *node, int64_t handle, mode_t added) {
    if (node->status.mode & S_IWUSR) {
        return 0;
    }
    return fs_change_mode(marks_put_node(node, handle), 0, mode_on_host(node) | added);
}

long marks_write(struct node *node, int64_t handle) {
    struct status_mark mark = status_mark_of(node);
    struct attribute_value status = {has_plain_status(node) ? NULL : &mark, sizeof mark};
    struct attribute_value access = attributes_find(node, XATTR_NAME_POSIX_ACL_ACCESS);
    struct attribute_value model = attributes_find(node, XATTR_NAME_POSIX_ACL_DEFAULT);
    bool needs_marks = status.bytes || access.bytes || model.bytes;
    if (!can_have_marks(node) || (!needs_marks && !node->has_marks)) {
        return 0;
    }
    long result = set_closed_mode(node, handle, S_IWUSR);
    result = result < 0 ? result : store(node, handle, STATUS_MARK, status);
    result = result < 0 ? result : store(node, handle, ACCESS_ACL_MARK, access);
    result = result < 0 ? result : store(node, handle, DEFAULT_ACL_MARK, model);
    node->has_marks = needs_marks || result < 0;
    long restored = set_closed_mode(node, handle, 0);
    return result < 0 ? result : restored;
}

/* The first is Linux's own word for it. A long path is cut, since a file has little room for these.
 */
static long note_source(const struct node *node, int64_t handle) {
    const char *below_mount = origin_of(node) + node_mount(node)->path_length + 1;
    long result =
        store(node, handle, OVERLAY_ATTRIBUTE_PREFIX "origin", (struct attribute_value){"", 0});
    return result < 0 ? result
                      : store(node, handle, SOURCE_MARK,
                              (struct attribute_value){below_mount,
                                                       smaller(strlen(below_mount), PATH_MAX / 4)});
}

long marks_write_first(struct node *node, int64_t handle) {
    if (!can_have_marks(node)) {
        return 0;
    }
    long result = node->origin.place ? note_source(node, handle) : 0;
    struct attribute_call call = {.kind = ATTRIBUTE_SET};
    for (size_t position = 0; result == 0 && attributes_next(node, &position, &call);) {
        if (!acl_is_named(call.name)) {
            result = store(node, handle, call.name,
                           (struct attribute_value){(const void *)call.value, call.size});
        }
    }
    return result < 0 ? result : marks_write(node, handle);
}
