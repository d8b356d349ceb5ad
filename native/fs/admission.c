#include "fs/admission.h"

#include "fs/handles.h"
#include "fs/memory_files.h"
#include "fs/resolve.h"
#include "lib/service/service.h"
#include "operations.h"

#define REQUEST(name) (1ULL << OPERATION_FS_##name)

/*
 * The first argument of each is a handle, or the base of a path. Fs's filter must have the host
 * calls of each whatever the policy blocks: see the rules that need `private`, `layers` or
 * `changes`.
 */
static const uint64_t for_contents = REQUEST(WRITE) | REQUEST(TRUNCATE) | REQUEST(SEEK_DATA);
static const uint64_t for_lower_layers =
    REQUEST(LIST) | REQUEST(SEEK_DATA) | REQUEST(GET_ATTRIBUTE) | REQUEST(LIST_ATTRIBUTES);
static const uint64_t for_changes = REQUEST(MAKE_DIRECTORY) | REQUEST(MAKE_NODE) |
                                    REQUEST(SYMLINK) | REQUEST(LINK) | REQUEST(REMOVE) |
                                    REQUEST(RENAME) | REQUEST(CHANGE_MODE) | REQUEST(SET_TIMES) |
                                    REQUEST(SET_ATTRIBUTE) | REQUEST(REMOVE_ATTRIBUTE);

static uint64_t requests_for(const struct mount *mount) {
    if (mount->is_upper) {
        return for_contents | for_lower_layers | for_changes;
    }
    if (mount == &memory_file_mount) {
        return for_contents;
    }
    return mount->is_private && mount_is_layered(mount->spec) ? for_lower_layers : 0;
}

/* The mount at the request's first argument, or NULL. The guest may yet change the path. */
static const struct mount *mount_meant(struct call *call) {
    int64_t guest_base = call->guest.arguments[0];
    const struct handle *handle = handle_find(guest_base);
    if (handle) {
        return handle->mount;
    }
    char path[PATH_MAX];
    long length = call_copy_text(call, 0, path, sizeof path);
    if (length >= 0 && call->guest.operation == OPERATION_FS_SYMLINK) {
        length = call_copy_text(call, (size_t)length + 1, path, sizeof path); /* after the target */
    }
    struct place place;
    return length >= 0 && resolve_unseen(call, guest_base, path, &place) == 0 ? place.mount : NULL;
}

bool admit(struct call *call) {
    uint32_t operation = call->guest.operation;
    if (operation >= OPERATION_COUNT || plan->operations >> operation & 1 ||
        !plan_has_private_files(plan)) {
        return call_is_permitted(call);
    }
    const struct mount *mount = mount_meant(call);
    if (mount && requests_for(mount) >> operation & 1) {
        call->only_mount = mount;
        return true;
    }
    return operation == OPERATION_FS_CREATE_MEMORY_FILE || call_is_permitted(call);
}
