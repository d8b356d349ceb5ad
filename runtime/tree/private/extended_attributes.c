/* A node has them all in one block, each as a record, which any change writes anew. */
#include "tree/private/extended_attributes.h"

#include "tree/host/messages.h"
#include "tree/private/acl.h"
#include "tree/private/events.h"
#include "tree/private/lower.h"
#include "tree/private/mirror.h"
#include "tree/private/rights.h"
#include "tree/private/saving.h"
#include "tree/private/storage.h"

#include <sys/xattr.h>
#include <unistd.h>

enum {
    MOST_BYTES = 1024 * 1024
};

struct record {
    uint32_t value_size;
    uint32_t name_size; /* with its NUL */
    char name[];        /* The value follows it. */
};

struct use {
    struct walk *walk;
    const struct attribute_call *call;
};

/* ---- Records ---- */

static size_t size_for(size_t name_size, size_t value_size) {
    return (sizeof(struct record) + name_size + value_size + 3) & ~(size_t)3;
}

static const struct record *record_at(const struct node *node, size_t position) {
    return (const void *)((char *)heap_at(node->attributes.place) + position);
}

static size_t size_of(const struct record *record) {
    return size_for(record->name_size, record->value_size);
}

static const struct record *find(const struct node *node, const char *name) {
    for (size_t at = 0; at < node->attributes_size; at += size_of(record_at(node, at))) {
        const struct record *record = record_at(node, at);
        if (record->name_size == strlen(name) + 1 &&
            memcmp(record->name, name, record->name_size) == 0) {
            return record;
        }
    }
    return NULL;
}

struct attribute_value attributes_find(const struct node *node, const char *name) {
    const struct record *record = find(node, name);
    if (!record) {
        return (struct attribute_value){0};
    }
    return (struct attribute_value){record->name + record->name_size, record->value_size};
}

bool attributes_next(const struct node *node, size_t *position, struct attribute_call *call) {
    if (*position >= node->attributes_size) {
        return false;
    }
    const struct record *record = record_at(node, *position);
    memcpy(call->name, record->name, record->name_size);
    call->value = (guest_ptr)(record->name + record->name_size);
    call->size = record->value_size;
    *position += size_of(record);
    return true;
}

long attributes_store(struct node *node, const char *name, struct attribute_value value) {
    const struct record *old = find(node, name);
    if (!old && !value.bytes) {
        return 0;
    }
    size_t name_size = strlen(name) + 1;
    size_t added = value.bytes ? size_for(name_size, value.size) : 0;
    size_t size = node->attributes_size - (old ? size_of(old) : 0) + added;
    struct block block = size <= MOST_BYTES ? heap_take(size) : (struct block){0};
    if (!block.place) {
        return -ENOSPC;
    }
    char *next = heap_at(block.place);
    for (size_t at = 0; at < node->attributes_size; at += size_of(record_at(node, at))) {
        const struct record *kept = record_at(node, at);
        next += kept == old ? 0 : size_of(memcpy(next, kept, size_of(kept)));
    }
    if (added) {
        struct record *record = (struct record *)next;
        *record = (struct record){(uint32_t)value.size, (uint32_t)name_size};
        memcpy(record->name, name, name_size);
        memcpy(record->name + name_size, value.bytes, value.size);
    }
    heap_give(node->attributes);
    JOURNAL_SET(node->attributes, block);
    JOURNAL_SET(node->attributes_size, (uint32_t)size);
    return 0;
}

/* ---- The lower layer's ---- */

static long ask_lower(const struct node *node, const struct attribute_call *call) {
    lower_put_origin(node);
    return host_use_attribute_prepared(0, AT_SYMLINK_NOFOLLOW, call);
}

/* Stores the name that starts at `*position` in the list, and gives 0 if there is none. */
static long next_lower_name(const struct node *node, size_t *position, char *name) {
    long size = ask_lower(node, &(struct attribute_call){.kind = ATTRIBUTE_LIST});
    if (size <= (long)*position) {
        return size < 0 ? size : 0;
    }
    struct text text = text_in(name, XATTR_NAME_MAX + 1);
    text_add(&text, request_buffer() + *position);
    *position += text.length + 1;
    return 1;
}

static long fetch_one(struct node *node, struct attribute_call *call) {
    call->kind = ATTRIBUTE_GET;
    call->size = XATTR_SIZE_MAX;
    long size = ask_lower(node, call);
    if (size < 0 || text_starts_with(call->name, OVERLAY_ATTRIBUTE_PREFIX)) {
        return size == -ENODATA || size == -EACCES || size >= 0 ? 0 : size;
    }
    struct attribute_value value = {request_buffer(), (size_t)size};
    tables_lock();
    long result =
        transaction_finish(node->lacks_attributes ? attributes_store(node, call->name, value) : 0);
    tables_unlock();
    return result;
}

/* Few files have any, so each is simply asked for by itself. */
static long fetch_all(const struct need *need) {
    AUTO_RELEASE struct description *pin = storage_pin(need->node);
    if (!pin) {
        return -ENOENT;
    }
    struct node *node = node_at(pin->node);
    struct attribute_call call = {0};
    long result;
    for (size_t position = 0; (result = next_lower_name(node, &position, call.name)) > 0;) {
        result = fetch_one(node, &call);
        if (result < 0) {
            break;
        }
    }
    if (result < 0 && result != -EOPNOTSUPP) {
        return result == -FS_LINK ? -ESTALE : result;
    }
    node->lacks_attributes = false;
    return 0;
}

long attributes_need_all(const struct node *node) {
    return node->lacks_attributes ? transaction_needs(fetch_all, node) : 0;
}

/* ---- The calls ---- */

static long list(const struct node *node) {
    char *end = request_buffer();
    for (size_t at = 0; at < node->attributes_size; at += size_of(record_at(node, at))) {
        const struct record *record = record_at(node, at);
        if (end + record->name_size > request_buffer() + XATTR_LIST_MAX) {
            return -E2BIG;
        }
        end = (char *)memcpy(end, record->name, record->name_size) + record->name_size;
    }
    return end - request_buffer();
}

static long get(const struct node *node, const struct attribute_call *call) {
    if (acl_is_named(call->name)) {
        return acl_get(node, call->name);
    }
    const struct record *record = find(node, call->name);
    if (!record) {
        return -ENODATA;
    }
    memcpy(request_buffer(), record->name + record->name_size, record->value_size);
    return record->value_size;
}

static long check_use(const struct node *node, const struct attribute_call *call) {
    bool changes = call->kind != ATTRIBUTE_GET;
    if (acl_is_named(call->name) && node_mount(node)->kind != TREE_DEVICES) {
        return changes && !S_ISLNK(node->status.mode) ? rights_of_owner(node) : 0;
    }
    if (!text_starts_with(call->name, "user.") || node_mount(node)->kind == TREE_DEVICES ||
        (node_mount(node)->kind == TREE_OVERLAY &&
         text_starts_with(call->name, OVERLAY_ATTRIBUTE_PREFIX))) {
        return -EOPNOTSUPP;
    }
    if (!is_directory(node) && !S_ISREG(node->status.mode)) {
        return changes ? -EPERM : -ENODATA;
    }
    if (changes && is_directory(node) && node->status.mode & S_ISVTX && rights_of_owner(node) < 0) {
        return -EPERM;
    }
    long result = rights_to_access(node, changes ? W_OK : R_OK);
    return result == 0 && strlen(call->name) == strlen("user.") ? -EINVAL : result;
}

static long change_in_memory(struct node *node, const struct attribute_call *call) {
    if (call->kind == ATTRIBUTE_REMOVE) {
        return attributes_store(node, call->name, (struct attribute_value){0});
    }
    if (copy_in(request_buffer(), call->value, call->size) < 0) {
        return -EFAULT;
    }
    return attributes_store(node, call->name,
                            (struct attribute_value){request_buffer(), call->size});
}

static long change_acl(struct node *node, const struct attribute_call *call) {
    long result = saving_need(node);
    result = result < 0 ? result : acl_change(node, call);
    return result < 0 ? result : mirror_rights(node, false);
}

static long change(struct node *node, const struct attribute_call *call) {
    if (acl_is_named(call->name)) {
        return change_acl(node, call);
    }
    bool exists = find(node, call->name) != NULL;
    if (!exists && (call->kind == ATTRIBUTE_REMOVE || call->flags & XATTR_REPLACE)) {
        return -ENODATA;
    }
    long result = exists && call->flags & XATTR_CREATE ? -EEXIST : saving_need(node);
    result = result < 0 ? result : change_in_memory(node, call);
    if (result == 0 && node->is_saved && node_has_name(node)) {
        result = mirror_put_path(node);
        result = result < 0 ? result
                            : host_use_attribute_prepared(CHANGES_BASE, AT_SYMLINK_NOFOLLOW, call);
    }
    return result;
}

static long attempt_use(void *context) {
    const struct use *use = context;
    const struct attribute_call *call = use->call;
    struct found found;
    long result = lookup_existing(use->walk, &found);
    result = result < 0 || call->kind == ATTRIBUTE_LIST ? result : check_use(found.node, call);
    result = result < 0 ? result : attributes_need_all(found.node);
    if (result < 0) {
        return result;
    }
    if (call->kind == ATTRIBUTE_LIST || call->kind == ATTRIBUTE_GET) {
        return call->kind == ATTRIBUTE_LIST ? list(found.node) : get(found.node, call);
    }
    result = change(found.node, call);
    if (result == 0) {
        node_note_change(found.node);
        events_tell(found.node, found_name(use->walk, &found), IN_ATTRIB);
    }
    return result;
}

long private_use_attribute(struct walk *walk, const struct attribute_call *call) {
    return transaction_run(attempt_use, &(struct use){walk, call});
}
