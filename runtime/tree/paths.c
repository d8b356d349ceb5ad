#include "tree/paths.h"

#include "files/leases.h"
#include "files/reopening.h"
#include "requests.h"
#include "tree/layer.h"

#include <linux/openat2.h>
#include <sys/inotify.h>
#include <unistd.h>

void path_release(struct path *path) {
    description_release(&path->base);
}

long path_take(struct path *path, int directory_fd, guest_ptr text, int flags) {
    long length = 0;
    path->text[0] = '\0';
    if (text || !(flags & AT_EMPTY_PATH)) {
        length = guarded_copy_text(path->text, text, sizeof path->text);
    }
    if (length < 0 || length == sizeof path->text) {
        return length < 0 ? length : -ENAMETOOLONG;
    }
    if (length == 0 && !(flags & AT_EMPTY_PATH)) {
        return -ENOENT;
    }
    path->length = (size_t)length;
    if (path->text[0] == '/' && !(path->restrictions & RESOLVE_IN_ROOT)) {
        return path->restrictions & RESOLVE_BENEATH ? -EXDEV : 0;
    }
    path->base = directory_fd == AT_FDCWD ? description_hold_entry(ANCHOR_CWD)
                                          : description_hold_any(directory_fd);
    if (!path->base) {
        return -EBADF;
    }
    bool may_be_directory = path->base->kind == KIND_DIRECTORY || path->base->kind == KIND_PATH;
    return length > 0 && !may_be_directory ? -ENOTDIR : 0;
}

long path_of_descriptor(struct path *path, int fd) {
    path->length = 0;
    path->text[0] = '\0';
    path->base = description_hold(fd);
    return path->base ? 0 : -EBADF;
}

/* What a loop of walk_next starts with. */
static long first_result(const struct path *path) {
    if (path->length == 0 && !is_in_tree(path->base)) {
        current_thread()->redirection = index_of(path->base);
        return -FS_REDIRECT;
    }
    return -WALK_AGAIN;
}

static enum walk_mode mode_of(int flags) {
    return flags & AT_SYMLINK_NOFOLLOW ? WALK_NO_FOLLOW : WALK_FOLLOW;
}

/* ---- Looking ---- */

static long walk_status(const struct path *path, int flags, struct file_status *status) {
    DECLARE_WALK(walk, path, mode_of(flags));
    long result = -WALK_AGAIN;
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->look(&walk, status);
    }
    return result;
}

long path_status(const struct path *path, int flags, struct file_status *status) {
    if (path->length == 0) {
        return file_status(path->base, status);
    }
    long result = walk_status(path, flags, status);
    if (result == -FS_REDIRECT) {
        AUTO_RELEASE struct description *target = description_hold_index(path_redirection());
        return target ? file_status(target, status) : -ENOENT;
    }
    return result;
}

long path_access(const struct path *path, int flags, int mode) {
    DECLARE_WALK(walk, path, mode_of(flags));
    long result = first_result(path);
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->access(&walk, mode, !(flags & AT_EACCESS));
    }
    return result;
}

long path_stat_filesystem(const struct path *path, struct statfs *status) {
    DECLARE_WALK(walk, path, WALK_FOLLOW);
    long result = first_result(path);
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->stat_filesystem(&walk, status);
    }
    return result;
}

static long real_path_of(struct description *file, char path[PATH_MAX], bool *is_deleted) {
    struct path itself;
    itself.base = file;
    itself.restrictions = 0;
    itself.length = 0;
    itself.text[0] = '\0';
    DECLARE_WALK(walk, &itself, WALK_NO_FOLLOW);
    return layer_of(&walk)->find_path(&walk, path, is_deleted);
}

/* How much of the path is that of the process's root, if it lies beneath that. */
static size_t measure_root(const char *path, size_t length) {
    AUTO_RELEASE struct description *root = description_hold_entry(ANCHOR_ROOT);
    char root_path[PATH_MAX];
    bool is_deleted;
    long known = root ? real_path_of(root, root_path, &is_deleted) : 0;
    bool is_beneath = known > 0 && (size_t)known <= length &&
                      memcmp(path, root_path, (size_t)known) == 0 &&
                      ((size_t)known == length || path[known] == '/');
    return is_beneath ? (size_t)known : 0;
}

long path_of_open_file(struct description *file, char path[PATH_MAX], bool *is_deleted) {
    char real[PATH_MAX];
    long length = real_path_of(file, real, is_deleted);
    if (length < 0) {
        return length;
    }
    size_t hidden = measure_root(real, (size_t)length);
    struct text text = text_in(path, PATH_MAX);
    text_add_bytes(&text, real + hidden, (size_t)length - hidden);
    text_add(&text, text.length ? "" : "/");
    return (long)text.length;
}

static long read_link_to_open_file(uint32_t index, char target[PATH_MAX]) {
    AUTO_RELEASE struct description *file = description_hold_index(index);
    if (!file || !is_in_tree(file)) {
        current_thread()->redirection = index;
        return file ? -FS_REDIRECT : -ENOENT;
    }
    bool is_deleted;
    long length = path_of_open_file(file, target, &is_deleted);
    struct text text = {.bytes = target, .capacity = PATH_MAX, .length = (size_t)length};
    if (length >= 0 && is_deleted) {
        text_add(&text, " (deleted)");
    }
    return length < 0 ? length : (long)text.length;
}

static long walk_read_link(const struct path *path) {
    DECLARE_WALK(walk, path, WALK_NO_FOLLOW);
    long result = first_result(path) == -FS_REDIRECT ? -ENOENT : -WALK_AGAIN;
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->read_link(&walk);
    }
    return result;
}

long path_read_link(const struct path *path, char target[PATH_MAX]) {
    long result = walk_read_link(path);
    if (result < 0) {
        return result;
    }
    const struct file_reply *reply = (const struct file_reply *)request_buffer();
    if (reply->description) {
        return read_link_to_open_file(reply->description, target);
    }
    size_t length = smaller(reply->target_length, PATH_MAX);
    memcpy(target, reply->target, length);
    return (long)length;
}

/* ---- Opening ---- */

/* A default access list takes the umask's place, so fs or the private layer applies that. */
static mode_t with_umask(const struct walk *walk, mode_t mode) {
    bool is_for_fs = layer_of(walk) == &host_layer && !S_ISLNK(mode);
    return is_for_fs ? mode | current_process()->table_owner->umask << UMASK_SHIFT : mode;
}

static long walk_open(const struct path *path, int flags, mode_t mode,
                      struct description **opened) {
    bool is_exclusive = flags & O_CREAT && flags & O_EXCL;
    DECLARE_WALK(walk, path, flags & O_NOFOLLOW || is_exclusive ? WALK_NO_FOLLOW : WALK_FOLLOW);
    long result = first_result(path);
    while (walk_next(&walk, &result)) {
        description_release(opened);
        *opened = NULL;
        if (flags & O_CREAT && walk.trailing_slash && walk.last == LAST_IS_NAME) {
            result = walk_check_parent(&walk);
            result = result < 0 ? result : -EISDIR;
        } else {
            result = layer_of(&walk)->open(&walk, flags, with_umask(&walk, mode & 07777), opened);
        }
    }
    if (result != -FS_REDIRECT) {
        return result;
    }
    description_release(opened);
    *opened = NULL;
    return reopen(path_redirection(), flags, opened);
}

/* An open that would fail anyway breaks no lease. */
static long break_leases_at(const struct path *path, int flags) {
    struct file_status status;
    bool would_open =
        !(flags & O_DIRECTORY) && !(flags & O_CREAT && flags & O_EXCL) &&
        path_status(path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0, &status) == 0 &&
        path_access(path, AT_EACCESS, W_OK) == 0;
    return would_open ? leases_break(&status, flags) : 0;
}

/* The first look for leases comes before O_TRUNC acts. The second finds one taken meanwhile. */
long path_open(const struct path *path, int flags, mode_t mode, struct description **opened) {
    flags &= flags & O_PATH ? O_PATH | O_DIRECTORY | O_NOFOLLOW : ~0;
    long result = flags & O_TRUNC && leases_exist() ? break_leases_at(path, flags) : 0;
    result = result < 0 ? result : walk_open(path, flags, mode, opened);
    if (result < 0 || !leases_exist() || (*opened)->kind != KIND_FILE) {
        return result;
    }
    struct file_status status;
    return file_status(*opened, &status) < 0 ? result : leases_break(&status, flags);
}

/* ---- Names ---- */

/* For a path that ends with `.` or `..`, or is the root. */
static long refuse_directory(struct walk *walk, long error) {
    struct file_status status;
    long result = layer_of(walk)->look(walk, &status);
    return result < 0 ? result : error;
}

long path_make(const struct path *path, mode_t mode, const struct path *link_target) {
    DECLARE_WALK(walk, path, WALK_NAME);
    long result = -WALK_AGAIN;
    while (walk_next(&walk, &result)) {
        result = walk.last == LAST_IS_NAME
                     ? layer_of(&walk)->make(&walk, with_umask(&walk, mode), link_target)
                     : refuse_directory(&walk, -EEXIST);
    }
    return result;
}

long path_remove(const struct path *path, bool directory) {
    static const long errors_for_rmdir[] = {
        [LAST_IS_DOT] = -EINVAL, [LAST_IS_DOT_DOT] = -ENOTEMPTY, [LAST_IS_ROOT] = -EBUSY};
    DECLARE_WALK(walk, path, WALK_NAME);
    long result = -WALK_AGAIN;
    while (walk_next(&walk, &result)) {
        if (walk.last == LAST_IS_NAME) {
            result = layer_of(&walk)->remove(&walk, directory);
        } else {
            result = refuse_directory(&walk, directory ? errors_for_rmdir[walk.last] : -EISDIR);
        }
    }
    return result;
}

static bool both_next(struct walk *first, struct walk *second, long *result) {
    while (walk_next(first, result)) {
        long error = walk_advance(second);
        if (error == 0) {
            return true;
        }
        struct file_status status; /* Linux tells of an error in the first path first. */
        *result = first->mode == WALK_NAME ? walk_check_parent(first)
                                           : layer_of(first)->look(first, &status);
        *result = *result < 0 ? *result : error;
    }
    return false;
}

/* Fs compares its own mounts. */
static bool have_one_layer(const struct walk *first, const struct walk *second) {
    return layer_of(first) == layer_of(second) &&
           (layer_of(first) == &host_layer || first->mount == second->mount);
}

/* Links in the two paths may yet lead them into one mount. */
static long refuse_rename(struct walk *from, struct walk *to) {
    long result = walk_check_parent(from);
    result = result < 0 ? result : walk_check_parent(to);
    if (result < 0) {
        return result;
    }
    bool has_names = from->last == LAST_IS_NAME && to->last == LAST_IS_NAME;
    return has_names && !from->entry && !to->entry ? -EXDEV : -EBUSY;
}

long path_rename(const struct path *from, const struct path *to, unsigned flags) {
    DECLARE_WALK(source, from, WALK_NAME);
    DECLARE_WALK(target, to, WALK_NAME);
    long result = -WALK_AGAIN;
    while (both_next(&source, &target, &result)) {
        bool has_names = source.last == LAST_IS_NAME && target.last == LAST_IS_NAME;
        result = has_names && have_one_layer(&source, &target)
                     ? layer_of(&source)->rename(&source, &target, flags)
                     : refuse_rename(&source, &target);
    }
    return result;
}

static long refuse_link(struct walk *existing, struct walk *added) {
    struct file_status status;
    long result = layer_of(existing)->look(existing, &status);
    result = result < 0 ? result : walk_check_parent(added);
    if (result < 0) {
        return result;
    }
    result = layer_of(added)->look(added, &status);
    if (result == 0 || result == -ENOENT) {
        return result == 0 ? -EEXIST : -EXDEV;
    }
    return result;
}

long path_link(const struct path *existing, int flags, const struct path *added) {
    DECLARE_WALK(source, existing, mode_of(flags));
    DECLARE_WALK(target, added, WALK_NAME);
    long result = first_result(existing);
    while (both_next(&source, &target, &result)) {
        result = target.last == LAST_IS_NAME && have_one_layer(&source, &target)
                     ? layer_of(&source)->link(&source, &target)
                     : refuse_link(&source, &target);
    }
    return result == -FS_REDIRECT ? -EXDEV : result;
}

/* ---- The rest ---- */

long path_change(const struct path *path, int flags, const struct change *change) {
    DECLARE_WALK(walk, path, mode_of(flags));
    long result = first_result(path);
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->change(&walk, change);
    }
    return result;
}

long path_use_attribute(const struct path *path, int flags, const struct attribute_call *call) {
    DECLARE_WALK(walk, path, mode_of(flags));
    long result = first_result(path);
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->use_attribute(&walk, call);
    }
    return result;
}

long path_watch(const struct path *path, const struct description *watcher, uint32_t mask) {
    DECLARE_WALK(walk, path, mask & IN_DONT_FOLLOW ? WALK_NO_FOLLOW : WALK_FOLLOW);
    long result = -WALK_AGAIN;
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->watch(&walk, watcher, mask);
    }
    return result;
}

static long bind_socket(struct walk *walk, int type, uint32_t channel) {
    const struct layer *layer = layer_of(walk);
    /* Linux applies the umask to a socket even under a default access list. */
    mode_t mode = S_IFSOCK | (0777 & ~current_process()->table_owner->umask);
    return layer->bind_socket ? layer->bind_socket(walk, mode, type, channel)
                              : layer->make(walk, mode, NULL);
}

long path_bind_socket(const struct path *path, int type, uint32_t channel) {
    DECLARE_WALK(walk, path, WALK_NAME);
    long result = -WALK_AGAIN;
    while (walk_next(&walk, &result)) {
        result = walk.last == LAST_IS_NAME ? bind_socket(&walk, type, channel)
                                           : refuse_directory(&walk, -EEXIST);
    }
    return result;
}

long path_offer_socket(const struct path *path, uint32_t channel) {
    DECLARE_WALK(walk, path, WALK_FOLLOW);
    long result = -WALK_AGAIN;
    while (walk_next(&walk, &result)) {
        result = layer_of(&walk)->offer_socket(&walk, channel);
    }
    return result;
}
