#include "files/open_ahead.h"

#include "files/transfer.h"
#include "text.h"

/* The last look. After a fork only the parent may take what it opened. */
static struct {
    int pid;
    uint32_t base;
    uint32_t generation;
    uint32_t revision;
    bool was_opened;
    bool follows;
    bool is_ahead; /* ANCHOR_OPENED_AHEAD holds the file */
    char name[NAME_MAX + 1];
} last;

static bool applies(const struct path *path) {
    const struct process *process = current_process();
    return path->base && path->base->is_fixed && path->length <= NAME_MAX && !path->restrictions &&
           !process->threaded && !process->borrows_memory;
}

bool open_ahead_pays(const struct path *path) {
    if (!applies(path)) {
        return false;
    }
    bool pays = last.was_opened;
    last.pid = current_process()->pid;
    last.base = index_of(path->base);
    last.generation = path->base->generation;
    last.revision = atomic_load(&shared->revision);
    last.was_opened = false;
    last.is_ahead = false;
    memcpy(last.name, path->text, path->length + 1);
    return pays;
}

long open_ahead(const struct path *path, bool follows, struct file_status *status) {
    AUTO_RELEASE struct description *file = NULL;
    long result = path_open(path, OPEN_IF_FIXED | (follows ? 0 : O_NOFOLLOW), 0, &file);
    if (result < 0) {
        return result;
    }
    if (!file->is_fixed && file->kind != KIND_PATH) {
        return file_status(file, status); /* It was a link to an open pipe or the like. */
    }
    *status = file->status;
    last.follows = follows;
    last.is_ahead = file->is_fixed;
    descriptor_replace(ANCHOR_OPENED_AHEAD, last.is_ahead ? file : NULL, false);
    return 0;
}

struct description *open_ahead_take(const struct path *path, int flags) {
    int harmless = O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_DIRECTORY | LARGE_FILE_FLAG;
    if (!applies(path) || flags & ~harmless || last.pid != current_process()->pid ||
        last.base != index_of(path->base) || last.generation != path->base->generation ||
        memcmp(last.name, path->text, path->length + 1) != 0) {
        return NULL;
    }
    const struct description *ahead =
        description_at(current_process()->table->entries[ANCHOR_OPENED_AHEAD]);
    bool fits = last.is_ahead && last.revision == atomic_load(&shared->revision) &&
                !(flags & O_NOFOLLOW && last.follows) &&
                (!(flags & O_DIRECTORY) || ahead->kind == KIND_DIRECTORY);
    last.was_opened = true;
    last.is_ahead = false;
    struct description *file = fits ? description_hold_entry(ANCHOR_OPENED_AHEAD) : NULL;
    if (file) {
        descriptor_replace(ANCHOR_OPENED_AHEAD, NULL, false); /* The hold inherits its reference. */
    }
    return file;
}
