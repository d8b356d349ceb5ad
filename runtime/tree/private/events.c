#include "tree/private/events.h"

#include "stubs.h"

long events_watch(struct node *node, const struct description *watcher, uint32_t mask) {
    long result = fs_add_private_watch(index_of(watcher), node->serial, is_directory(node),
                                       mask & ~IN_DONT_FOLLOW);
    if (result >= 0) {
        node->is_watched = private_files()->has_watches = true;
    }
    return result;
}

static void send(const struct node *watched, uint32_t mask, uint32_t cookie, const char *name,
                 size_t length) {
    char *text = request_buffer() + REQUEST_BUFFER_SIZE - (NAME_MAX + 1);
    ((char *)memcpy(text, name, length))[length] = '\0';
    fs_tell_event(watched->serial, mask, cookie);
}

void events_tell_itself(const struct node *node, uint32_t mask) {
    bool names_type = is_directory(node) && !(mask & (IN_DELETE_SELF | IN_MOVE_SELF));
    if (node->is_watched) {
        send(node, mask | (names_type ? IN_ISDIR : 0), 0, "", 0);
    }
}

void events_tell_name(const struct node *directory, bool is_directorys, uint32_t mask,
                      uint32_t cookie, const char *name, size_t length) {
    if (directory && directory->is_watched) {
        send(directory, mask | (is_directorys ? IN_ISDIR : 0), cookie, name, length);
    }
}

void events_tell(const struct node *node, uint32_t name, uint32_t mask) {
    if (!private_files()->has_watches) {
        return;
    }
    const struct entry *entry = node_name(node, name);
    if (entry) {
        events_tell_name(parent_of(entry), is_directory(node), mask, 0, entry->name, entry->length);
    }
    events_tell_itself(node, mask);
}

void events_tell_of_open_file(const struct description *description, uint32_t mask) {
    if (private_files()->has_watches) {
        tables_lock();
        const struct node *node = node_at(description->node);
        events_tell(node, open_file_of(description)->name,
                    mask | (node_has_name(node) ? 0 : IN_EXCL_UNLINK));
        tables_unlock();
    }
}
