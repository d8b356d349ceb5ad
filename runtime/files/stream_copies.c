#include "files/stream_copies.h"

#include "stubs.h"

#include <sys/stat.h>
#include <unistd.h>

/* Throughout, a set of streams has a bit for each. */
static uint8_t streams_with_another_side(void) {
    uint8_t streams = 0;
    for (int stream = 0; stream < MAX_CALLER_STREAMS; stream++) {
        uint32_t mode = shared->boot.streams[stream].status.mode;
        bool takes_trace = stream == STDERR_FILENO && shared->boot.traced;
        if ((S_ISFIFO(mode) || S_ISSOCK(mode)) && !takes_trace) {
            streams |= 1U << stream;
        }
    }
    return streams;
}

static uint8_t stream_named_by(const _Atomic uint32_t *entry) {
    const struct description *description = description_at(atomic_load(entry));
    return description->kind == KIND_STREAM ? 1U << description->device : 0;
}

/* The holds come last, because a descriptor that is closed meanwhile may live on in one. */
static uint8_t streams_in_use(const struct process *process) {
    uint8_t streams = 0;
    for (uint32_t fd = 0; fd < atomic_load(&process->table->extent); fd++) {
        streams |= stream_named_by(&process->table->entries[ANCHOR_COUNT + fd]);
    }
    uint32_t first = process->threaded ? 1 : current_thread()->slot;
    uint32_t end = process->threaded ? tables()->thread_pool.extent : first + 1;
    for (uint32_t slot = first; slot < end; slot++) {
        const struct thread_record *thread = thread_record_at(slot);
        for (int i = 0; thread->ticket && thread->process == process->slot && i < MAX_HOLDS; i++) {
            streams |= stream_named_by(&thread->holds[i]);
        }
    }
    return streams;
}

static uint8_t streams_for_services_to_close(void) {
    return atomic_load(&tables()->streams_unused) & ~atomic_load(&shared->core.closed_streams);
}

/*
 * A process may be forked or executed at any moment, so the record errs on the safe side in both
 * directions while a request is under way. A thread that uses a stream first holds it and then
 * reads `streams_maybe_missing`, and this does the same in reverse.
 */
static void settle(const struct process *process, uint8_t streams) {
    struct process_record *record = process->record;
    uint8_t missing = atomic_fetch_or(&record->streams_maybe_missing, streams);
    uint8_t wanted = streams & streams_in_use(process);
    uint8_t given = wanted & missing;
    uint8_t taken = atomic_fetch_or(&record->streams_maybe_held, wanted) & streams & ~wanted;
    uint8_t closed = streams_for_services_to_close();
    if (given || taken || closed) {
        fs_place_streams(given, taken, closed);
    }
    atomic_store(&record->streams_maybe_held, wanted);
    atomic_store(&record->streams_maybe_missing, streams & ~wanted);
    if (closed) {
        atomic_fetch_or(&shared->core.closed_streams, closed); /* Core reads it when it wakes. */
        wake_core();
    }
}

void stream_copies_settle(void) {
    const struct process *process = current_process();
    bool has_company = process->threaded;
    current_thread()->must_settle_streams = false;
    if (has_company) {
        lock_acquire(&memory_lock);
    }
    settle(process, streams_with_another_side());
    if (has_company) {
        lock_release(&memory_lock);
    }
}

void stream_copies_check(void) {
    const struct process_record *record = current_process()->record;
    if (record->streams_maybe_held & record->streams_maybe_missing ||
        streams_for_services_to_close()) {
        current_thread()->must_settle_streams = true;
    }
}

void stream_copies_note_unused(uint32_t stream) {
    atomic_fetch_or(&tables()->streams_unused, streams_with_another_side() & 1U << stream);
}

/* Another thread of the parent may change its host descriptors before they are copied. */
void stream_copies_inherit(struct process_record *child) {
    const struct process *parent = current_process();
    uint8_t unknown = parent->threaded ? streams_with_another_side() : 0;
    child->streams_maybe_held = parent->record->streams_maybe_held | unknown;
    child->streams_maybe_missing = parent->record->streams_maybe_missing | unknown;
}

void stream_copies_start(void) {
    current_process()->record->streams_maybe_held = streams_with_another_side();
    current_thread()->must_settle_streams = true;
}
