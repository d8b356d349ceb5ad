/*
 * The host acts on a list, so a guest may name in one only the users and groups that the policy
 * gives it on the host. Any other entry must be in the file's list already, with at least those
 * rights. The kernel checks the list's form.
 */
#include "fs/acl.h"

#include "fs/denials.h"
#include "fs/owners.h"
#include "fs/permissions.h"
#include "lib/confine/descriptors.h"
#include "lib/service/service.h"
#include "operations.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <linux/xattr.h>
#include <string.h>

enum {
    MOST_ENTRIES = 1024
};

struct list {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[MOST_ENTRIES];
};

bool acl_is_served(const struct place *place, const char *attribute) {
    bool is_list = strcmp(attribute, XATTR_NAME_POSIX_ACL_ACCESS) == 0 ||
                   strcmp(attribute, XATTR_NAME_POSIX_ACL_DEFAULT) == 0;
    return is_list && place->mount->backend == &host_backend;
}

/* Only then does our filter have getxattr. Otherwise a tmpfs cannot have been given a list. */
static bool may_have_lists(const struct mount *mount) {
    return mount->backend == &host_backend && !mount->is_upper &&
           (mount->spec->type == MOUNT_HOST || plan->operations >> OPERATION_FS_SET_ATTRIBUTE & 1);
}

mode_t acl_mode_to_create(const struct place *place, bool is_inside, int64_t guest_mode) {
    mode_t mode = (mode_t)guest_mode & (S_IFMT | ALLPERMS);
    mode_t masked = mode & ~((mode_t)(guest_mode >> UMASK_SHIFT) & ACCESSPERMS);
    bool is_new = is_inside || (!place->found && place->length > place->mount_length);
    if (is_new && masked != mode && may_have_lists(place->mount) &&
        host_directory_has_attribute(place, is_inside, XATTR_NAME_POSIX_ACL_DEFAULT)) {
        return mode;
    }
    return masked;
}

static size_t count_in(long size) {
    const long header_size = sizeof(struct posix_acl_xattr_header);
    return size > header_size ? (size - header_size) / sizeof(struct posix_acl_xattr_entry) : 0;
}

static bool has_id(const struct posix_acl_xattr_entry *entry) {
    return entry->e_tag == ACL_USER || entry->e_tag == ACL_GROUP;
}

static long read_list(const struct place *place, const char *attribute, struct list *list) {
    long size = host_backend.get_attribute(place, attribute, list, sizeof *list);
    return size == -ERANGE ? -E2BIG : size;
}

long acl_get(const struct place *place, const char *attribute, char *guest_value, size_t size) {
    struct list list;
    long found = read_list(place, attribute, &list);
    if (found < 0 || size == 0) {
        return found;
    }
    for (size_t i = 0; i < count_in(found); i++) {
        struct posix_acl_xattr_entry *entry = &list.entries[i];
        if (has_id(entry)) {
            entry->e_id = owners_id_for_guest(place->mount, entry->e_tag == ACL_GROUP, entry->e_id);
        }
    }
    memcpy(guest_value, &list, (size_t)found);
    return (size_t)found > size ? -ERANGE : found;
}

static bool is_granted_already(const struct posix_acl_xattr_entry *entry, const struct list *old,
                               size_t old_count) {
    for (size_t i = 0; i < old_count; i++) {
        const struct posix_acl_xattr_entry *other = &old->entries[i];
        if (other->e_tag == entry->e_tag && other->e_id == entry->e_id) {
            return (entry->e_perm & ~other->e_perm) == 0;
        }
    }
    return false;
}

static int translate_for_host(const struct place *place, const char *attribute, struct list *list,
                              size_t count) {
    struct list old;
    size_t old_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct posix_acl_xattr_entry *entry = &list->entries[i];
        uint32_t id = entry->e_id;
        if (!has_id(entry)) {
            continue;
        }
        if (owners_id_for_host(place->mount, entry->e_tag == ACL_GROUP, &id)) {
            entry->e_id = id;
            continue;
        }
        if (id == (uint32_t)ACL_UNDEFINED_ID) {
            return -EINVAL; /* as Linux says of an ID that the user namespace lacks */
        }
        old_count = old_count ? old_count : count_in(read_list(place, attribute, &old));
        if (!is_granted_already(entry, &old, old_count)) {
            return owners_is_listed(entry->e_tag == ACL_GROUP, id) ? -EPERM : deny_owner(place, id);
        }
    }
    return 0;
}

/*
 * A list sets the mode and leaves set-ID bits, so it could let anybody run such a program. The file
 * is pinned, since its name may go to another. Programs answer this error by trying chmod.
 */
static int write_list(const struct place *place, const char *attribute, const struct list *list,
                      size_t size) {
    AUTO_CLOSE int fd = host_pin(place);
    struct file_status status;
    int error = fd < 0 ? fd : host_stat_descriptor(fd, &status);
    if (error || (!S_ISDIR(status.mode) && status.mode & (S_ISUID | S_ISGID))) {
        return error ? error : -EOPNOTSUPP;
    }
    struct handle handle = {.mount = place->mount, .fd = fd, .path_length = place->length};
    struct place pinned = *place;
    pinned.start = &handle;
    pinned.start_length = place->length;
    return list ? host_backend.set_attribute(&pinned, attribute, list, size, 0)
                : host_backend.remove_attribute(&pinned, attribute);
}

int acl_set(const struct place *place, const char *attribute, const char *guest_value,
            size_t size) {
    struct list list;
    int error = size > sizeof list ? -E2BIG : check_writable(place, -1);
    error = error ? error : permit_owner(place);
    if (error || place->mount->is_upper) {
        return error ? error : -EPERM; /* Its files are the caller's alone. */
    }
    memcpy(&list, guest_value, size);
    error = translate_for_host(place, attribute, &list, count_in((long)size));
    return error ? error : write_list(place, attribute, &list, size);
}

int acl_remove(const struct place *place, const char *attribute) {
    int error = check_writable(place, -1);
    error = error ? error : permit_owner(place);
    return error ? error : write_list(place, attribute, NULL, 0);
}
