#include "tree/private/acl.h"

#include "requests.h"
#include "tree/private/rights.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

enum {
    ALL_RIGHTS = ACL_READ | ACL_WRITE | ACL_EXECUTE,
    PLAIN_TAGS = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER,
    NAMED_TAGS = ACL_USER | ACL_GROUP,
    NOT_IN_MODE = -1,
};

/* A posix_acl_xattr_entry, wherever it may lie. */
struct __attribute__((packed)) list_entry {
    uint16_t tag;
    uint16_t rights;
    uint32_t id;
};

struct list {
    const struct list_entry *entries;
    size_t count;
    unsigned tags; /* all that occur */
};

static bool is_for_access(const char *attribute) {
    return text_equals(attribute, XATTR_NAME_POSIX_ACL_ACCESS);
}

bool acl_is_named(const char *attribute) {
    return is_for_access(attribute) || text_equals(attribute, XATTR_NAME_POSIX_ACL_DEFAULT);
}

/* ---- Reading a list ---- */

static struct list list_in(const void *value, size_t size) {
    const size_t header_size = sizeof(struct posix_acl_xattr_header);
    struct list list = {0};
    if (size > header_size) {
        list.entries = (const void *)((const char *)value + header_size);
        list.count = (size - header_size) / sizeof *list.entries;
    }
    for (size_t i = 0; i < list.count; i++) {
        list.tags |= list.entries[i].tag;
    }
    return list;
}

static struct list list_of(const struct node *node, const char *attribute) {
    struct attribute_value stored = attributes_find(node, attribute);
    return list_in(stored.bytes, stored.size);
}

/* How far to the left a mode has the rights of the entries with this tag. */
static int shift_in_mode(struct list list, unsigned tag) {
    if (tag == ACL_USER_OBJ) {
        return 6;
    }
    if (tag == (list.tags & ACL_MASK ? ACL_MASK : ACL_GROUP_OBJ)) {
        return 3;
    }
    return tag == ACL_OTHER ? 0 : NOT_IN_MODE;
}

static mode_t mode_of(struct list list) {
    mode_t mode = 0;
    for (size_t i = 0; i < list.count; i++) {
        int shift = shift_in_mode(list, list.entries[i].tag);
        if (shift != NOT_IN_MODE) {
            mode |= (mode_t)list.entries[i].rights << shift;
        }
    }
    return mode;
}

static bool is_for_group_of(const struct list_entry *entry, const struct node *node,
                            struct identity who) {
    if (entry->tag == ACL_GROUP_OBJ) {
        return rights_is_member(who, node->status.gid);
    }
    return entry->tag == ACL_GROUP && rights_is_member(who, entry->id);
}

/* The rights of several groups do not add up: one of them has to give all that is wanted. */
long acl_rights(const struct node *node, struct identity who, int wanted) {
    struct list list = list_of(node, XATTR_NAME_POSIX_ACL_ACCESS);
    uint32_t mask = node->status.mode >> 3 & ALL_RIGHTS;
    bool is_in_a_group = false;
    if (list.count == 0) {
        return -ENODATA;
    }
    for (size_t i = 0; i < list.count; i++) {
        const struct list_entry *entry = &list.entries[i];
        bool is_own_group = is_for_group_of(entry, node, who);
        if ((entry->tag == ACL_USER && entry->id == who.uid) ||
            (is_own_group && (entry->rights & wanted) == wanted)) {
            return entry->rights & mask;
        }
        is_in_a_group |= is_own_group;
    }
    return is_in_a_group ? 0 : node->status.mode & ALL_RIGHTS;
}

long acl_get(const struct node *node, const char *attribute) {
    struct attribute_value stored = attributes_find(node, attribute);
    if (!stored.bytes) {
        return S_ISLNK(node->status.mode) ? -EOPNOTSUPP : -ENODATA;
    }
    struct list list = list_in(memcpy(request_buffer(), stored.bytes, stored.size), stored.size);
    struct list_entry *entries = (struct list_entry *)list.entries;
    for (size_t i = 0; i < list.count && is_for_access(attribute); i++) {
        int shift = shift_in_mode(list, entries[i].tag);
        if (shift != NOT_IN_MODE) {
            entries[i].rights = node->status.mode >> shift & ALL_RIGHTS;
        }
    }
    return (long)stored.size;
}

/* ---- Changing one ---- */

/* Tags are single bits, and come in rising order. Only those with an ID may repeat. */
static bool is_well_formed(struct list list) {
    unsigned previous = 0;
    for (size_t i = 0; i < list.count; i++) {
        unsigned tag = list.entries[i].tag;
        bool is_in_order = tag > previous || (tag == previous && tag & NAMED_TAGS);
        if (!is_in_order || tag & (tag - 1) || tag > ACL_OTHER ||
            list.entries[i].rights > ALL_RIGHTS) {
            return false;
        }
        previous = tag;
    }
    bool lacks_mask = list.tags & NAMED_TAGS && !(list.tags & ACL_MASK);
    return (list.tags & PLAIN_TAGS) == PLAIN_TAGS && !lacks_mask;
}

/* Into the request buffer. An empty list stands for none. */
static long take_list(const struct attribute_call *call, struct list *list) {
    const struct posix_acl_xattr_header *header = (const void *)request_buffer();
    *list = (struct list){0};
    if (call->kind == ATTRIBUTE_REMOVE || call->size == 0) {
        return 0;
    }
    if (copy_in(request_buffer(), call->value, call->size) < 0) {
        return -EFAULT;
    }
    if (call->size >= sizeof *header && header->a_version != POSIX_ACL_XATTR_VERSION) {
        return -EOPNOTSUPP;
    }
    if (call->size % sizeof *list->entries != sizeof *header) {
        return -EINVAL;
    }
    *list = list_in(header, call->size);
    return list->count == 0 || is_well_formed(*list) ? 0 : -EINVAL;
}

long acl_change(struct node *node, const struct attribute_call *call) {
    struct list list;
    long result = S_ISLNK(node->status.mode) ? -EOPNOTSUPP : take_list(call, &list);
    if (result < 0) {
        return result;
    }
    bool is_kept = list.count > 0;
    if (!is_for_access(call->name) && !is_directory(node)) {
        return is_kept ? -EACCES : 0;
    }
    if (is_for_access(call->name) && is_kept) {
        rights_set_mode(node, (node->status.mode & 07000) | mode_of(list));
        is_kept = list.tags != PLAIN_TAGS;
    }
    struct attribute_value value = {is_kept ? request_buffer() : NULL, call->size};
    return attributes_store(node, call->name, value);
}

long acl_inherit(struct node *node, const struct node *directory) {
    struct attribute_value model = attributes_find(directory, XATTR_NAME_POSIX_ACL_DEFAULT);
    struct list list = list_in(model.bytes, model.size);
    if (S_ISLNK(node->status.mode)) {
        return 0;
    }
    if (list.count == 0 || S_ISSOCK(node->status.mode)) {
        node->status.mode &= ~current_process()->table_owner->umask;
    }
    if (list.count == 0) {
        return 0;
    }
    node->status.mode &= ~0777U | mode_of(list);
    long result =
        is_directory(node) ? attributes_store(node, XATTR_NAME_POSIX_ACL_DEFAULT, model) : 0;
    if (result < 0 || list.tags == PLAIN_TAGS) {
        return result;
    }
    return attributes_store(node, XATTR_NAME_POSIX_ACL_ACCESS, model);
}
