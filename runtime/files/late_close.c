#include "files/late_close.h"

#include "clock.h"
#include "requests.h"

#include "stubs.h"

enum {
    LONGEST_DELAY_NANOS = 5 * 1000 * 1000
};

void late_close_mark(const struct description *description) {
    bitset_add(&shared->fs.closed_handles, index_of(description));
    atomic_store(&shared->fs.has_closed_handles, 1);
    if (description->has_been_locked) {
        current_thread()->must_close_released = true;
    } else if (description->kind == KIND_FILE && is_writable(description)) {
        atomic_fetch_add(&shared->fs.written_closed, 1);
        if (!atomic_exchange(&tables()->housekeeper_follows_closes, true)) {
            ipc_wake_housekeeper();
        }
    }
}

void late_close_finish(void) {
    if (atomic_load(&shared->fs.written_closed) != atomic_load(&shared->fs.written_closed_by_fs)) {
        fs_close_released();
    }
}

int64_t late_close_keep_up(void) {
    static uint32_t last_count;
    uint32_t count = atomic_load(&shared->fs.written_closed);
    if (count == last_count) {
        atomic_store(&tables()->housekeeper_follows_closes,
                     false); /* A closer counts, and then reads this. */
    }
    last_count = count;
    late_close_finish();
    return atomic_load(&tables()->housekeeper_follows_closes) ? deadline_after(LONGEST_DELAY_NANOS)
                                                              : NO_DEADLINE;
}
