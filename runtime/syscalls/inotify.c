/* inotify. fs holds the host's instance, under the description's number, and raises its endpoint.
 */
#include "files/ends.h"
#include "requests.h"
#include "tree/paths.h"

#include "stubs.h"

#include <poll.h>
#include <sys/inotify.h>

struct watcher_call {
    const struct description *description;
    struct transfer *transfer;
};

static long try_take(void *context) {
    const struct watcher_call *call = context;
    long size = fs_read_events(index_of(call->description),
                               (int64_t)smaller(call->transfer->left, REQUEST_BUFFER_SIZE));
    return size < 0 ? size : transfer_store(call->transfer, request_buffer(), (size_t)size);
}

static long watcher_read(struct description *description, struct transfer *transfer) {
    struct watcher_call call = {description, transfer};
    return transfer->left == 0 ? -EINVAL : end_run(description, transfer, 0, try_take, &call);
}

static uint32_t watcher_poll(struct description *description, uint32_t wanted) {
    return wanted & POLLIN && fs_read_events(index_of(description), 0) > 0 ? POLLIN : 0;
}

const struct file_operations watcher_operations = {.read = watcher_read, .poll = watcher_poll};

long sys_inotify_init1(int flags) {
    if (flags & ~(IN_CLOEXEC | IN_NONBLOCK)) {
        return -EINVAL;
    }
    tables_lock();
    AUTO_RELEASE struct description *description =
        end_describe(end_allocate(0), KIND_WATCHER, O_RDONLY | (flags & IN_NONBLOCK));
    tables_unlock();
    long result =
        description ? fs_create_watcher(index_of(description), description->endpoint) : -ENFILE;
    return result < 0 ? result : descriptor_install(description, flags & IN_CLOEXEC, 0);
}

long sys_inotify_init(void) {
    return sys_inotify_init1(0);
}

static long check_watcher(const struct description *description) {
    if (!description) {
        return -EBADF;
    }
    return description->kind == KIND_WATCHER ? 0 : -EINVAL;
}

long sys_inotify_add_watch(int fd, guest_ptr text, uint32_t mask) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    DECLARE_PATH(path);
    long result = check_watcher(description);
    result = result < 0 ? result : path_take(&path, AT_FDCWD, text, 0);
    if (result < 0) {
        return result;
    }
    result = path_watch(&path, description, mask);
    return result == -FS_REDIRECT || result == -EOPNOTSUPP
               ? unsupported("watching a pipe, a socket, a file of /proc or a plugin's file",
                             -EOPNOTSUPP)
               : result;
}

long sys_inotify_rm_watch(int fd, int watch) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_watcher(description);
    return result < 0 ? result : fs_remove_watch(index_of(description), watch);
}
