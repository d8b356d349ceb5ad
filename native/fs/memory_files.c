/* They hold the private files that are large or mapped, and System V segments. */
#include "fs/memory_files.h"

#include "fs/handles.h"
#include "handlers.h"
#include "lib/confine/descriptors.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct plan_mount spec = {
    .type = MOUNT_TMPFS, .path = "", .writable = true, .origin = "memfd"};
const struct mount memory_file_mount = {.backend = &host_backend,
                                        .spec = &spec,
                                        .writable = true,
                                        .direct = true,
                                        .nameless = true,
                                        .fixes_attributes = true};

long handle_fs_create_memory_file(struct call *call, struct fs_create_memory_file_arguments guest) {
    static const char prefix[] = "/memfd:";
    /* The filters of a sandbox that can write nowhere have no call that would fill the file. */
    if (!plan_has_writable_mount(plan)) {
        return -ENOSYS;
    }
    struct place place = {.mount = &memory_file_mount};
    char *name = stpcpy(place.path, prefix);
    struct handle *handle = handle_vacate(guest.handle);
    if (!handle || call_copy_text(call, 0, name, NAME_MAX) < 0) {
        return -EINVAL;
    }
    handle->fd = memfd_create(name, guest.can_be_sealed ? MFD_ALLOW_SEALING : 0);
    if (handle->fd < 0 || (guest.size && ftruncate(handle->fd, guest.size) < 0)) {
        close_if_open(&handle->fd);
        return -errno;
    }
    handle->flags = O_RDWR;
    handle->reply = (struct opened){.kind = OPENED_FILE, .direct = true};
    place.length = strlen(place.path);
    handle_attach(handle, &place);
    return 0;
}

/* Adds seals, or returns those that the file has. */
long handle_fs_seal(struct call *call, struct fs_seal_arguments guest) {
    (void)call;
    const struct handle *handle = handle_find(guest.handle);
    if (!handle || handle->fd < 0 || (guest.adds && handle->mount != &memory_file_mount)) {
        return handle && handle->mount->spec && handle->mount->spec->type == MOUNT_TMPFS ? -EPERM
                                                                                         : -EINVAL;
    }
    int result = guest.adds ? fcntl(handle->fd, F_ADD_SEALS, (int)guest.seals)
                            : fcntl(handle->fd, F_GET_SEALS);
    return result < 0 ? -errno : result;
}
