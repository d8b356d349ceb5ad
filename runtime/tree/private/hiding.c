#include "tree/private/hiding.h"

#include "stubs.h"
#include "tree/host/messages.h"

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
