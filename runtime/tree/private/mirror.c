#include "tree/private/mirror.h"

#include "stubs.h"
#include "tree/host/messages.h"
#include "tree/host/opening.h"
#include "tree/private/marks.h"

#include <dirent.h>
#include <stdio.h>

static struct mirror_step *step(void) {
    return &private_files()->step;
}

long mirror_put_path(const struct node *node) {
    return node_path(node, 0, request_buffer());
}

/* Returns the base. */
static int64_t put(const char *path) {
    memcpy(request_buffer(), path, strlen(path) + 1);
    return CHANGES_BASE;
}

static int64_t put_second(const char *first, const char *second) {
    memcpy(request_buffer() + strlen(first) + 1, second, strlen(second) + 1);
    return CHANGES_BASE;
}

static long spell(char path[PATH_MAX], const struct node *directory, const char *name,
                  size_t length) {
    long known = node_path(directory, 0, path);
    if (known < 0 || (size_t)known + 1 + length >= PATH_MAX - 1) {
        return -ENAMETOOLONG;
    }
    struct text text = {path, PATH_MAX, (size_t)known};
    text_add(&text, "/");
    text_add_bytes(&text, name, length);
    return 0;
}

void mirror_fetch_times(struct node *node) {
    if (node->lacks_times && node->is_saved && node_has_name(node) && mirror_put_path(node) >= 0 &&
        fs_look(CHANGES_BASE, AT_SYMLINK_NOFOLLOW) == 0) {
        node->lacks_times = node->is_mapped;
        node->status.modified = last_reply()->status.modified;
        node->status.changed = last_reply()->status.changed;
    }
}

/* ---- What the steps are made of ---- */

static long make_whiteout(const char *path) {
    return fs_make_node(put(path), 0, S_IFCHR);
}

/* It then hides what the lower layer has at its path. */
static long make_opaque(const char *path) {
    const struct attribute_call call = {.kind = ATTRIBUTE_SET,
                                        .name = OVERLAY_ATTRIBUTE_PREFIX "opaque",
                                        .value = (guest_ptr) "y",
                                        .size = 1};
    return host_use_attribute_prepared(put(path), AT_SYMLINK_NOFOLLOW, &call);
}

/* A user attribute can be set only on what its owner may write. */
static long make_opaque_whatever_its_mode(const char *path, mode_t mode) {
    long result = mode & S_IWUSR ? 0 : fs_change_mode(put(path), 0, mode | S_IWUSR);
    result = result < 0 ? result : make_opaque(path);
    return result < 0 || mode & S_IWUSR ? result : fs_change_mode(put(path), 0, mode);
}

/* The directory is empty in memory, so each name that the host has in it is a whiteout. */
static long remove_whiteouts(const char *path) {
    AUTO_RELEASE struct description *directory = NULL;
    long result = fs_change_mode(put(path), 0, S_IRWXU);
    result = result < 0 ? result : host_open_prepared(put(path), NULL, O_DIRECTORY, 0, &directory);
    for (int64_t position = 0; result == 0;) {
        _Alignas(struct directory_record) char records[2 * PAGE_BYTES];
        long size = fs_list(index_of(directory), sizeof records, position);
        if (size <= 0) {
            return size;
        }
        memcpy(records, request_buffer(), (size_t)size);
        for (long offset = 0; offset < size && result == 0;) {
            const struct directory_record *record = (const void *)(records + offset);
            offset += record->length;
            position = record->next;
            struct text name = text_in(request_buffer(), PATH_MAX);
            text_add(&name, "/");
            text_add(&name, record->name);
            result = record->type == DT_DIR ? 0 : fs_remove(index_of(directory), 0);
        }
    }
    return result;
}

static long remove_directory(const char *path) {
    long result = fs_remove(put(path), AT_REMOVEDIR);
    if (result == -ENOTEMPTY) {
        result = remove_whiteouts(path);
        result = result < 0 ? result : fs_remove(put(path), AT_REMOVEDIR);
    }
    return result;
}

/* ---- The steps. Each can be taken again from any point at which it was broken off. ---- */

/* Fs refuses a set-ID file, and tells the user. Only an image's changes keep one, by a mark. */
static mode_t mode_to_ask_for(const struct node *node) {
    return mode_on_host(node) | (node_mount(node)->is_image ? 0 : node->status.mode & 07777);
}

static long create(const struct node *node, struct description **opened) {
    mode_t mode = (node->status.mode & S_IFMT) | mode_to_ask_for(node);
    if (step()->kind == STEP_LINK) {
        put(step()->source);
        int64_t base = step()->source_handle ? step()->source_handle : (int64_t)CHANGES_BASE;
        return fs_link(base, AT_SYMLINK_NOFOLLOW, put_second(step()->source, step()->path));
    }
    if (S_ISLNK(mode)) {
        put(heap_at(node->data.place));
        return fs_symlink(put_second(heap_at(node->data.place), step()->path), 0);
    }
    if (S_ISDIR(mode)) {
        return fs_make_directory(put(step()->path), 0, mode);
    }
    if (!opened) {
        return fs_make_node(put(step()->path), 0, mode);
    }
    description_release(opened);
    return host_open_prepared(put(step()->path), NULL, (int)step()->flags | O_CREAT | O_EXCL,
                              mode & 07777, opened);
}

/* The tree has no such name, so what is in the way is a whiteout, or this step's own work. */
static long take_make_step(struct description **opened) {
    const struct node *node = node_at(step()->node);
    long result = create(node, opened);
    if (result == -EEXIST) {
        step()->met_whiteout = true;
        result = fs_remove(put(step()->path), 0);
        if (result == 0) {
            result = create(node, opened);
        }
        if (result < 0 && result != -EISDIR) {
            make_whiteout(step()->path);
            return result;
        }
    }
    if (step()->met_whiteout) {
        entry_at(node->first_name)->covers_lower = true;
    }
    return step()->met_whiteout && is_directory(node)
               ? make_opaque_whatever_its_mode(step()->path, mode_on_host(node))
               : result;
}

static long take_mode_step(mode_t mode) {
    long result = fs_change_mode(put(step()->path), 0, mode);
    return result < 0 ? result : marks_write(node_at(step()->node), CHANGES_BASE);
}

/* Nothing is repeated there for a file until it has a name. */
static long describe_made(void) {
    struct node *node = node_at(step()->node);
    if (step()->kind == STEP_MAKE) {
        return marks_write(node, CHANGES_BASE);
    }
    if (!step()->source_handle) {
        return 0;
    }
    long result = marks_write_first(node, CHANGES_BASE);
    return result < 0 ? result : fs_change_mode(put(step()->path), 0, mode_on_host(node));
}

static long make_and_describe(struct description **opened) {
    long result = take_make_step(opened);
    if (result < 0) {
        return result;
    }
    result = describe_made();
    if (result < 0) {
        fs_remove(put(step()->path), is_directory(node_at(step()->node)) ? AT_REMOVEDIR : 0);
    }
    if (result < 0 && step()->met_whiteout) {
        make_whiteout(step()->path);
    }
    return result;
}

static long take_remove_step(void) {
    long result = step()->replaces_directory ? remove_directory(step()->path)
                                             : fs_remove(put(step()->path), 0);
    if (result < 0 && result != -ENOENT && result != -ENOTDIR) {
        return result;
    }
    return step()->leaves_whiteout ? make_whiteout(step()->path) : 0;
}

static long look_at(const char *path) {
    return fs_look(put(path), AT_SYMLINK_NOFOLLOW);
}

/* A directory takes the place only of an empty one, and so not of a whiteout. */
static long clear_way_for_directory(void) {
    long result = step()->replaces_directory ? remove_directory(step()->path)
                                             : fs_remove(put(step()->path), 0);
    step()->met_whiteout |= result == 0;
    return result == -ENOENT ? 0 : result;
}

static long move(void) {
    bool clears = is_directory(node_at(step()->node)) && !(step()->flags & RENAME_EXCHANGE);
    long result = clears ? clear_way_for_directory() : 0;
    if (result == 0) {
        put(step()->source);
        result = fs_rename(CHANGES_BASE, step()->flags, put_second(step()->source, step()->path));
    }
    if (result < 0 && step()->met_whiteout && !step()->replaces_directory) {
        make_whiteout(step()->path);
    }
    return result;
}

static long take_rename_step(bool is_repeat) {
    bool has_moved = is_repeat && (look_at(step()->source) < 0 ||
                                   last_reply()->status.inode != step()->source_inode);
    long result = has_moved ? 0 : move();
    if (result == 0 && step()->leaves_whiteout) {
        journal_commit(); /* The file has moved, whatever comes of the whiteout. */
        result = make_whiteout(step()->source);
    }
    return result;
}

static long take_times_step(void) {
    const struct file_status *status = &node_at(step()->node)->status;
    return fs_set_times(put(step()->path), AT_SYMLINK_NOFOLLOW, status->accessed.seconds,
                        status->accessed.nanos, status->modified.seconds, status->modified.nanos);
}

static long take_step(struct description **opened, bool is_repeat) {
    step()->is_pending = true;
    long result;
    switch (step()->kind) {
    case STEP_REMOVE:
        result = take_remove_step();
        break;
    case STEP_RENAME:
        result = take_rename_step(is_repeat);
        break;
    case STEP_MODE:
        result = take_mode_step(step()->flags);
        break;
    case STEP_TIMES:
        result = take_times_step();
        break;
    default:
        result = make_and_describe(opened);
        break;
    }
    if (result >= 0) {
        journal_commit();
    }
    step()->is_pending = false;
    return result == -FS_LINK ? -ESTALE : result;
}

void mirror_repeat_step(void) {
    take_step(NULL, true);
}

/* ---- From changes to steps ---- */

static void begin_step(unsigned kind, const struct node *node) {
    memset(step(), 0, offsetof(struct mirror_step, path));
    step()->kind = kind;
    step()->node = node_id(node);
}

long mirror_make(const struct entry *entry, int flags, struct description **opened) {
    struct node *node = node_at(entry->node);
    if (!is_mirrored(node)) {
        return 0;
    }
    node->is_saved = node->lacks_times = true;
    node->storage = S_ISREG(node->status.mode) ? STORAGE_UPPER : STORAGE_BLOCK;
    begin_step(STEP_MAKE, node);
    step()->flags = (uint32_t)flags;
    long result = spell(step()->path, parent_of(entry), entry->name, entry->length);
    return result < 0 ? result : take_step(opened, false);
}

long mirror_link(const struct entry *added, const struct description *unnamed) {
    const struct node *node = node_at(added->node);
    if (!is_mirrored(node)) {
        return 0;
    }
    begin_step(STEP_LINK, node);
    long result = spell(step()->path, parent_of(added), added->name, added->length);
    if (unnamed) {
        step()->source_handle = handle_of(unnamed);
        step()->source[0] = '\0';
    } else if (result == 0) {
        result = node_path(node, added->next_name, step()->source);
    }
    return result < 0 ? result : take_step(NULL, false);
}

static long mirror_status(struct node *node, unsigned kind, uint32_t flags) {
    if (!node->is_saved || !node_has_name(node)) {
        return 0;
    }
    begin_step(kind, node);
    step()->flags = flags;
    long result = node_path(node, 0, step()->path);
    return result < 0 ? result : take_step(NULL, false);
}

long mirror_times(struct node *node) {
    return mirror_status(node, STEP_TIMES, 0);
}

long mirror_rights(struct node *node, bool is_for_chmod) {
    if (S_ISLNK(node->status.mode)) {
        return 0;
    }
    return mirror_status(node, STEP_MODE,
                         is_for_chmod ? mode_to_ask_for(node) : mode_on_host(node));
}

long mirror_prepare_removal(const struct found *found) {
    if (!is_mirrored(found->node)) {
        return 0;
    }
    begin_step(STEP_REMOVE, found->node);
    step()->leaves_whiteout = found->entry->covers_lower;
    step()->replaces_directory = is_directory(found->node);
    return spell(step()->path, found->directory, found->name, found->length);
}

/* A directory that moves has all its files with it, and must show none of the lower layer's. */
static long hide_lower(const struct found *moved, const char *path) {
    return moved->node && is_directory(moved->node)
               ? make_opaque_whatever_its_mode(path, mode_on_host(moved->node))
               : 0;
}

long mirror_prepare_rename(const struct found *from, const struct found *to, unsigned flags) {
    if (!is_mirrored(from->node)) {
        return 0;
    }
    bool exchanges = flags & RENAME_EXCHANGE;
    begin_step(STEP_RENAME, from->node);
    step()->flags = exchanges ? RENAME_EXCHANGE : 0;
    step()->leaves_whiteout = from->entry->covers_lower && !exchanges;
    step()->replaces_directory = to->node && is_directory(to->node);
    long result = spell(step()->source, from->directory, from->name, from->length);
    result = result < 0 ? result : spell(step()->path, to->directory, to->name, to->length);
    result = result < 0 ? result : hide_lower(from, step()->source);
    result = result < 0 || !exchanges ? result : hide_lower(to, step()->path);
    result = result < 0 ? result : look_at(step()->source);
    step()->source_inode = last_reply()->status.inode;
    return result == -FS_LINK ? -ESTALE : result;
}

long mirror_finish(const struct node *directory) {
    return is_mirrored(directory) ? take_step(NULL, false) : 0;
}
