#include "tree/private/lookup.h"

#include "stubs.h"
#include "tree/host/messages.h"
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

/* ---- Hidden names ---- */

static bool may_hide(const struct found *found) {
    return found->directory && node_mount(found->directory)->has_patterns;
}

/* Returns the length of the path. */
static long spell(char path[PATH_MAX], const struct found *found) {
    size_t length = found->length;
    long known = node_path(found->directory, 0, path);
    if (known < 0 || (size_t)known + 1 + length >= PATH_MAX - 1) {
        return -ENAMETOOLONG;
    }
    struct text text = {path, PATH_MAX, (size_t)known};
    text_add(&text, "/");
    text_add_bytes(&text, found->name, length);
    return known + 1 + (long)length;
}

long hiding_check_new_name(const struct found *found, mode_t type, int open_flags) {
    long result = may_hide(found) ? spell(request_buffer(), found) : 0;
    return result <= 0 ? result : fs_check_hidden(open_flags, type & S_IFMT);
}

long hiding_check_move(const struct found *from, const struct found *to) {
    long result = hiding_check_new_name(to, from->node->status.mode, -1);
    if (result < 0 || !may_hide(from) || !is_directory(from->node)) {
        return result;
    }
    result = spell(request_buffer(), from);
    result = result < 0 ? result : spell(request_buffer() + result + 1, to);
    return result < 0 ? result : fs_check_move();
}

void hiding_note_missing(const struct walk *walk, int open_flags) {
    if (!walk->mount->has_patterns) {
        return;
    }
    long known = 0;
    if (walk->start) {
        tables_lock();
        known = node_path(node_at(walk->start->node), 0, request_buffer());
        tables_unlock();
    }
    if (known >= 0) {
        struct text path = {request_buffer(), PATH_MAX, (size_t)known};
        text_add_bytes(&path, walk->path, walk->length);
        fs_check_hidden(open_flags, 0);
    }
}
