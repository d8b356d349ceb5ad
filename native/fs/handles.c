/* The table of open files. Its size is fixed, so the guest cannot make the service allocate. */
#include "fs/handles.h"

#include "fs/plugins.h"
#include "fs/watches.h"
#include "handlers.h"
#include "lib/confine/fail.h"

#include <string.h>
#include <sys/mman.h>

static struct handle handles[MAX_DESCRIPTIONS];
static char (*long_paths)[PATH_MAX]; /* one for each handle; costs memory only where it is used */
static size_t extent;

/* Not static: Linux kills a program as it starts if its static data exceeds the host's memory. */
void handles_prepare(void) {
    long_paths = mmap(NULL, MAX_DESCRIPTIONS * sizeof *long_paths, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    must(long_paths == MAP_FAILED ? -1 : 0, "reserve addresses for the paths of open files");
}

static char *path_storage(const struct handle *handle) {
    size_t index = (size_t)(handle - handles);
    return handle->path_length < SHORT_PATH_SIZE ? handles[index].short_path : long_paths[index];
}

const char *handle_path(const struct handle *handle) {
    return path_storage(handle);
}

static void set_path(struct handle *handle, const char *path, size_t length) {
    handle->path_length = length;
    memcpy(path_storage(handle), path, length + 1);
}

void handle_move(struct handle *handle, const char *path) {
    set_path(handle, path, strlen(path));
}

static bool is_in_range(int64_t guest_handle) {
    return guest_handle > 0 && guest_handle < MAX_DESCRIPTIONS;
}

struct handle *handle_find(int64_t guest_handle) {
    if (!is_in_range(guest_handle)) {
        return NULL;
    }
    detours_note_use(guest_handle);
    return handles[guest_handle].mount ? &handles[guest_handle] : NULL;
}

struct handle *handle_vacate(int64_t guest_handle) {
    if (!is_in_range(guest_handle)) {
        return NULL;
    }
    detours_note_vacating(guest_handle);
    watches_close(guest_handle);
    struct handle *handle = &handles[guest_handle];
    if (handle->mount) {
        handle->mount->backend->close(handle);
    }
    memset(handle, 0, offsetof(struct handle, short_path));
    handle->fd = -1;
    return handle;
}

void handle_attach(struct handle *handle, const struct place *place) {
    size_t index = (size_t)(handle - handles);
    handle->mount = place->mount;
    set_path(handle, place->path, place->length);
    extent = index >= extent ? index + 1 : extent;
}

/* A guest does not wait for the close of a file. It marks the handle instead. */
void handles_close_released(void) {
    uint32_t written =
        atomic_load(&shared->fs.written_closed); /* The guest counts after the flag. */
    if (atomic_load(&shared->fs.has_closed_handles)) {
        atomic_store(&shared->fs.has_closed_handles, 0); /* The guest sets it after the mark. */
        BITSET_DRAIN(guest_handle, &shared->fs.closed_handles) {
            handle_vacate(guest_handle);
        }
    }
    atomic_store_explicit(&shared->fs.written_closed_by_fs, written, memory_order_release);
}

/* Released handles are closed before every request. This one is for a guest that cannot wait. */
long handle_fs_close_released(struct call *call, struct fs_close_released_arguments guest) {
    (void)call;
    (void)guest;
    return 0;
}

static bool move_if_beneath(struct handle *handle, const struct place *from,
                            const struct place *to) {
    const char *path = handle_path(handle);
    if (handle->mount != from->mount || handle->path_length < from->length ||
        memcmp(path, from->path, from->length) != 0 ||
        (path[from->length] != '/' && path[from->length] != '\0')) {
        return false;
    }
    char moved[PATH_MAX];
    size_t below = handle->path_length - from->length;
    if (to->length + below < sizeof moved) {
        memcpy(moved, to->path, to->length);
        memcpy(moved + to->length, path + from->length, below + 1);
        set_path(handle, moved, to->length + below);
    }
    return true;
}

void handles_follow_rename(const struct place *from, const struct place *to, bool exchange) {
    for (size_t i = 0; i < extent; i++) {
        if (!move_if_beneath(&handles[i], from, to) && exchange) {
            move_if_beneath(&handles[i], to, from);
        }
    }
}
