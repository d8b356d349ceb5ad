#include "files/reopening.h"

#include "files/ends.h"
#include "files/stream.h"
#include "requests.h"
#include "terminals/terminals.h"

static long reopen_pipe(uint32_t endpoint, int flags, struct description **opened) {
    uint32_t wanted = (endpoint & ~1U) | ((flags & O_ACCMODE) == O_WRONLY);
    if ((flags & O_ACCMODE) == O_RDWR || !end_at(wanted)->in_use) {
        return unsupported("reopening a pipe for both directions, or at a closed end", -ENXIO);
    }
    *opened = end_describe(wanted, KIND_PIPE, kept_flags(flags));
    return *opened ? 0 : -ENFILE;
}

long reopen(uint32_t index, int flags, struct description **opened) {
    const struct description *target = description_at(index);
    if (flags & (O_DIRECTORY | OPEN_FOR_EXECUTION)) {
        return flags & O_DIRECTORY ? -ENOTDIR : -EACCES;
    }
    long result = -ENXIO;
    if (target->kind == KIND_STREAM) {
        return stream_reopen(index, kept_flags(flags) | (flags & O_PATH ? 0 : flags & O_TRUNC),
                             opened);
    }
    tables_lock();
    if (target->kind == KIND_TERMINAL) {
        result = terminal_open(target->device, target->object, kept_flags(flags) & ~O_PATH, false,
                               opened);
    } else if (target->kind == KIND_PIPE) {
        result = reopen_pipe(target->endpoint, flags, opened);
    }
    tables_unlock();
    return result;
}
