#include "tree/private/listing.h"

#include "requests.h"
#include "tree/private/directories.h"
#include "tree/private/events.h"
#include "tree/private/lower.h"

#include <dirent.h>

enum {
    DOT_COUNT = 2 /* The positions of the slots come after those of `.` and `..`. */
};

struct listing {
    const struct description *description;
    size_t capacity;
    size_t used;
    uint64_t position;
};

static bool add(struct listing *listing, const char *name, size_t length, const struct node *node) {
    size_t size = (offsetof(struct directory_record, name) + length + 1 + 7) & ~(size_t)7;
    if (size > listing->capacity - listing->used) {
        return false;
    }
    struct directory_record *record = (void *)(request_buffer() + listing->used);
    *(uint64_t *)((char *)record + size - sizeof(uint64_t)) = 0;
    record->inode = node->status.inode;
    record->next = (int64_t)listing->position + 1;
    record->length = (uint16_t)size;
    record->type = IFTODT(node->status.mode);
    memcpy(record->name, name, length);
    record->name[length] = '\0';
    listing->used += size;
    return true;
}

/* Returns false if it does not fit. */
static bool add_next(struct listing *listing, const struct node *directory) {
    if (listing->position >= DOT_COUNT) {
        const struct entry *entry =
            directory_entry_in(directory, (uint32_t)(listing->position - DOT_COUNT));
        return !entry || add(listing, entry->name, entry->length, node_at(entry->node));
    }
    bool is_parent = listing->position == 1 && directory->first_name;
    return add(listing, "..", listing->position + 1,
               is_parent ? parent_of(entry_at(directory->first_name)) : directory);
}

static long attempt_list(void *context) {
    struct listing *listing = context;
    struct node *directory = node_at(listing->description->node);
    long result = node_has_name(directory) ? lower_need_names(directory) : -ENOENT;
    if (result < 0) {
        return result;
    }
    events_tell(directory, 0, IN_ACCESS);
    for (; listing->position < DOT_COUNT + (uint64_t)directory->slot_extent; listing->position++) {
        if (!add_next(listing, directory)) {
            return listing->used ? (long)listing->used : -EINVAL;
        }
    }
    return (long)listing->used;
}

long private_list(const struct description *directory, size_t size, int64_t position) {
    struct listing listing = {directory, size, 0, (uint64_t)position};
    return transaction_run(attempt_list, &listing);
}
