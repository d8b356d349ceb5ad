#include "tree/private/lookup.h"

#include "tree/private/devices.h"
#include "tree/private/directories.h"
#include "tree/private/lower.h"
#include "tree/private/rights.h"
#include "tree/private/roots.h"

#include <unistd.h>

static long find_start(const struct walk *walk, struct node **start) {
    if (walk->start) {
        *start = node_at(walk->start->node);
        return 0;
    }
    *start = root_of(walk->mount);
    return *start ? 0 : -ENOSPC;
}

static long follow(struct walk *walk, size_t end, const struct node *link) {
    long result = lower_need_target(link);
    return result < 0 ? result
                      : walk_follow_link(walk, end, heap_at(link->data.place), link->status.size);
}

/* From the found directory to the name that ends at `end`. */
static long step(const struct walk *walk, size_t start, size_t end, bool needs_all_names,
                 struct found *found) {
    struct node *directory = found->node;
    long result = is_directory(directory) ? rights_to_access(directory, X_OK) : -ENOTDIR;
    if (result < 0) {
        return result;
    }
    *found = (struct found){
        .directory = directory, .name = walk->path + start + 1, .length = end - start - 1};
    result = needs_all_names ? lower_need_names(directory) : devices_refresh(directory);
    if (result < 0) {
        return result;
    }
    found->entry = directory_find(directory, found->name, found->length);
    if (!found->entry) {
        return lower_need_name(directory, found->name, found->length);
    }
    found->node = node_at(found->entry->node);
    return lower_need_status(found->node);
}

static long descend(struct walk *walk, bool is_for_change, struct found *found) {
    *found = (struct found){0};
    long result = find_start(walk, &found->node);
    result = result < 0 ? result : lower_need_status(found->node);
    for (size_t end = walk->mount_length; result == 0 && end < walk->length;) {
        size_t start = end;
        end = walk_name_end(walk, start);
        bool is_last = end == walk->length;
        result = step(walk, start, end, is_for_change && is_last, found);
        if (result < 0 || !found->node) {
            return result < 0 || is_last ? result : -ENOENT;
        }
        if (S_ISLNK(found->node->status.mode) && (!is_last || walk->follows)) {
            return follow(walk, end, found->node);
        }
    }
    bool needs_directory = walk->trailing_slash && walk->follows;
    return result == 0 && needs_directory && !is_directory(found->node) ? -ENOTDIR : result;
}

long lookup_existing(struct walk *walk, struct found *found) {
    long result = descend(walk, false, found);
    return result == 0 && !found->node ? -ENOENT : result;
}

long lookup_for_change(struct walk *walk, struct found *found) {
    return descend(walk, true, found);
}
