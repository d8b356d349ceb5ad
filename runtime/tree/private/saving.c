#include "tree/private/saving.h"

#include "stubs.h"
#include "tree/host/messages.h"
#include "tree/host/opening.h"
#include "tree/private/directories.h"
#include "tree/private/extended_attributes.h"
#include "tree/private/lower.h"
#include "tree/private/marks.h"
#include "tree/private/mirror.h"
#include "tree/private/storage.h"

static long copy_mode_and_times(const struct node *node, int64_t handle) {
    const struct file_status *status = &node->status;
    long result = S_ISLNK(status->mode)
                      ? 0
                      : fs_change_mode(marks_put_node(node, handle), 0, mode_on_host(node));
    return result < 0 ? result
                      : fs_set_times(marks_put_node(node, handle), AT_SYMLINK_NOFOLLOW,
                                     status->accessed.seconds, status->accessed.nanos,
                                     status->modified.seconds, status->modified.nanos);
}

static long copy_all_attributes(struct node *node, int64_t handle) {
    long result = marks_write_first(node, handle);
    return result < 0 ? result : copy_mode_and_times(node, handle);
}

static struct node *parent_of_node(const struct node *node) {
    return node->first_name ? parent_of(entry_at(node->first_name)) : NULL;
}

/* Saving a file is no change to its directory, which may not even let its owner add names. */
static long open_up(struct node *directory) {
    mirror_fetch_times(directory);
    bool is_open = (directory->status.mode & S_IRWXU) == S_IRWXU;
    return is_open ? 0
                   : fs_change_mode(marks_put_node(directory, CHANGES_BASE), 0,
                                    mode_on_host(directory) | S_IRWXU);
}

static long finish_saving(struct node *node, long result) {
    if (result == 0) {
        node->storage = S_ISREG(node->status.mode) ? STORAGE_UPPER : node->storage;
        node->is_saved = true;
    }
    long restored = copy_mode_and_times(parent_of_node(node), CHANGES_BASE);
    return result < 0 ? result : restored;
}

/* ---- Regular files, which get their name once they are whole ---- */

/* A process that was killed may have got this far with its own draft. */
static long give_name(const struct node *node, const struct description *draft) {
    long result = -EEXIST;
    for (int attempt = 0; attempt < 2 && result == -EEXIST; attempt++) {
        result = attempt ? fs_remove(marks_put_node(node, CHANGES_BASE), 0) : 0;
        request_buffer()[0] = '\0';
        result = result < 0 ? result : node_path(node, 0, request_buffer() + 1);
        result = result < 0 ? result : fs_link(index_of(draft), AT_SYMLINK_NOFOLLOW, CHANGES_BASE);
    }
    return result;
}

static long begin_draft(const struct node *node, struct description **draft) {
    tables_lock();
    struct node *parent = node_has_name(node) ? parent_of_node(node) : NULL;
    long result = parent ? open_up(parent) : -ENOENT;
    if (result == 0) {
        result = host_open_prepared(marks_put_node(parent, CHANGES_BASE), NULL, O_TMPFILE | O_RDWR,
                                    S_IRUSR | S_IWUSR, draft);
    }
    tables_unlock();
    return result;
}

static long publish_draft(struct node *node, const struct description *draft, uint64_t size,
                          long result) {
    tables_lock();
    if (node_has_name(node)) {
        result = result < 0 ? result : copy_all_attributes(node, index_of(draft));
        result = result < 0 ? result : open_up(parent_of_node(node));
        result = result < 0 ? result : give_name(node, draft);
        node->status.size = result < 0 ? node->status.size : size;
        result = finish_saving(node, result);
    } else {
        result = -ENOENT;
    }
    tables_unlock();
    return result;
}

long saving_save_file(struct node *node, uint64_t size) {
    AUTO_RELEASE struct description *draft = NULL;
    long result = storage_has_room_for_copy(node, size) ? begin_draft(node, &draft) : -ENOSPC;
    if (result < 0) {
        return result;
    }
    result = storage_copy_lower(node, draft, &size);
    result = publish_draft(node, draft, size, result);
    if (result == 0) {
        storage_note_copy(node);
    }
    return result;
}

static long meet_for_file(const struct need *need) {
    AUTO_RELEASE struct description *pin = storage_pin(need->node);
    if (!pin) {
        return 0;
    }
    struct node *node = node_at(pin->node);
    lock_acquire(&node->data_lock);
    long result = node->is_saved ? 0 : saving_save_file(node, UINT64_MAX);
    lock_release(&node->data_lock);
    return result;
}

/* ---- The other kinds, which are quick ---- */

static long create_on_host(const struct node *node) {
    if (is_directory(node)) {
        return fs_make_directory(marks_put_node(node, CHANGES_BASE), 0, S_IRWXU);
    }
    if (!S_ISLNK(node->status.mode)) {
        return fs_make_node(marks_put_node(node, CHANGES_BASE), 0,
                            node->status.mode & (S_IFMT | 0777));
    }
    char *target = memcpy(request_buffer(), heap_at(node->data.place), node->status.size + 1);
    long result = node_path(node, 0, target + node->status.size + 1);
    return result < 0 ? result : fs_symlink(CHANGES_BASE, 0);
}

static long save_other(struct node *node) {
    long result = open_up(parent_of_node(node));
    result = result < 0 ? result : create_on_host(node);
    if (result == 0 || result == -EEXIST) { /* A process that was killed may have made it. */
        result = copy_all_attributes(node, CHANGES_BASE);
    }
    return finish_saving(node, result);
}

static long meet_for_other(const struct need *need) {
    tables_lock();
    struct node *node = node_referred_to(need->node);
    long result = node && !node->is_saved && node_has_name(node) ? save_other(node) : 0;
    tables_unlock();
    return result;
}

/* ---- What is still to be saved ---- */

long saving_need(const struct node *node) {
    if (!is_mirrored(node) || node->is_saved || !node_has_name(node)) {
        return 0;
    }
    while (!parent_of_node(node)->is_saved) {
        node = parent_of_node(node);
    }
    long result = lower_need_status(node);
    result = result < 0 ? result : attributes_need_all(node);
    if (result == 0 && S_ISLNK(node->status.mode)) {
        result = lower_need_target(node);
    }
    if (result < 0) {
        return result;
    }
    return transaction_needs(S_ISREG(node->status.mode) ? meet_for_file : meet_for_other, node);
}

/* Each directory remembers how far it has come, so the next attempt goes on from there. */
long saving_need_all(struct node *node) {
    long result = saving_need(node);
    for (struct node *directory = node; result == 0 && is_mirrored(node) && is_directory(node);) {
        result = lower_need_names(directory);
        if (result < 0 || (directory == node && node->saved_slots >= node->slot_extent)) {
            break;
        }
        if (directory->saved_slots >= directory->slot_extent) {
            directory = parent_of_node(directory);
            directory->saved_slots++;
            continue;
        }
        const struct entry *entry = directory_entry_in(directory, directory->saved_slots);
        struct node *child = entry ? node_at(entry->node) : NULL;
        result = child ? saving_need(child) : 0;
        if (child && is_directory(child)) {
            directory = child;
        } else if (result == 0) {
            directory->saved_slots++;
        }
    }
    return result;
}
