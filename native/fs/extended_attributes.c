/*
 * Extended attributes: those in the user namespace, and access lists. The others hold capabilities
 * and labels, which the host would act on. A request has the path, the name and then the value.
 */
#include "fs/acl.h"
#include "fs/denials.h"
#include "fs/permissions.h"
#include "fs/resolve.h"
#include "handlers.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const char user_prefix[] = "user.";

struct attribute {
    struct place place;
    char name[XATTR_NAME_MAX + 1];
    const char *guest_value;
    bool is_acl;
};

static bool is_users(const char *name) {
    return strncmp(name, user_prefix, strlen(user_prefix)) == 0;
}

/* Whether it could change what the upper layer shows of the lower one. */
static bool shapes_overlay(const char *name) {
    return strncmp(name, OVERLAY_ATTRIBUTE_PREFIX, strlen(OVERLAY_ATTRIBUTE_PREFIX)) == 0 &&
           strncmp(name, MARK_PREFIX, strlen(MARK_PREFIX)) != 0 &&
           strcmp(name, OVERLAY_ATTRIBUTE_PREFIX "origin") != 0;
}

static int find_attribute(struct call *call, int64_t guest_base, int64_t guest_flags, int access,
                          struct attribute *attribute) {
    size_t name_offset = strnlen(call->guest_buffer, PATH_MAX) + 1;
    long length = call_copy_text(call, name_offset, attribute->name, sizeof attribute->name);
    if (length <= 0) {
        return -ERANGE;
    }
    attribute->guest_value = call->guest_buffer + name_offset + length + 1;

    const struct place *place = &attribute->place;
    int error = resolve_existing(call, guest_base, guest_flags, &attribute->place);
    attribute->is_acl = !error && acl_is_served(place, attribute->name);
    if (attribute->is_acl) {
        return 0;
    }
    if (error || !is_users(attribute->name) || !place->mount->backend->get_attribute) {
        return error ? error : -EOPNOTSUPP;
    }
    /* An opaque directory would have `changes apply` delete what is mounted or hidden in it. */
    if (access == W_OK && place->mount->is_upper && place->node && S_ISDIR(place->status.mode) &&
        shapes_overlay(attribute->name)) {
        return -EBUSY;
    }
    error = access == W_OK ? check_writable(place, -1) : 0;
    return error ? error : permit_access(place, access);
}

static bool is_valid_size(int64_t guest_size) {
    return guest_size >= 0 && guest_size <= XATTR_SIZE_MAX;
}

long handle_fs_get_attribute(struct call *call, struct fs_get_attribute_arguments guest) {
    struct attribute attribute;
    int error = is_valid_size(guest.size)
                    ? find_attribute(call, guest.base, guest.flags, R_OK, &attribute)
                    : -E2BIG;
    if (!error && attribute.is_acl) {
        return acl_get(&attribute.place, attribute.name, call->guest_buffer, (size_t)guest.size);
    }
    return error ? error
                 : attribute.place.mount->backend->get_attribute(
                       &attribute.place, attribute.name, call->guest_buffer, (size_t)guest.size);
}

long handle_fs_set_attribute(struct call *call, struct fs_set_attribute_arguments guest) {
    struct attribute attribute;
    int error = is_valid_size(guest.size)
                    ? find_attribute(call, guest.base, guest.flags, W_OK, &attribute)
                    : -E2BIG;
    if (!error && attribute.is_acl) {
        return acl_set(&attribute.place, attribute.name, attribute.guest_value, (size_t)guest.size);
    }
    return error
               ? error
               : attribute.place.mount->backend->set_attribute(&attribute.place, attribute.name,
                                                               attribute.guest_value,
                                                               (size_t)guest.size, (int)guest.mode);
}

long handle_fs_remove_attribute(struct call *call, struct fs_remove_attribute_arguments guest) {
    struct attribute attribute;
    int error = find_attribute(call, guest.base, guest.flags, W_OK, &attribute);
    if (!error && attribute.is_acl) {
        return acl_remove(&attribute.place, attribute.name);
    }
    return error
               ? error
               : attribute.place.mount->backend->remove_attribute(&attribute.place, attribute.name);
}

long handle_fs_list_attributes(struct call *call, struct fs_list_attributes_arguments guest) {
    char names[XATTR_LIST_MAX + 1];
    struct place place;
    int error = resolve_existing(call, guest.base, guest.flags, &place);
    if (error || !place.mount->backend->list_attributes) {
        return error;
    }
    long size = place.mount->backend->list_attributes(&place, names, XATTR_LIST_MAX);
    char *end = call->guest_buffer;
    for (const char *name = names; name - names < size; name += strlen(name) + 1) {
        if (is_users(name) || acl_is_served(&place, name)) {
            end = stpcpy(end, name) + 1;
        }
    }
    return size < 0 ? size : end - call->guest_buffer;
}
