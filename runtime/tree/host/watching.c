#include "tree/host/watching.h"

#include "process/prefetch.h"
#include "stubs.h"

#include <poll.h>

enum {
    /* A short run, or an idle server, then takes none of the user's few inotify instances. */
    REPEATS_BEFORE_WATCHING = 200
};

void watching_note_repeat(void) {
    struct name_cache *cache = &tables()->names;
    if (shared->tree.can_watch && atomic_load(&cache->watching) == WATCHING_NOT_YET &&
        atomic_fetch_add(&cache->repeats, 1) >= REPEATS_BEFORE_WATCHING) {
        atomic_store(&cache->watching, fs_watch_names(false) == 0 ? WATCHING_ON : WATCHING_REFUSED);
    }
}

/* Children, and the programs that they execute, inherit it. A second thread gives its own back. */
int watching_queue_descriptor(void) {
    _Atomic int32_t *own = &current_process()->record->event_queue;
    if (!atomic_load(own)) {
        prefetch_ask_parent(PREFETCH_EVENT_QUEUE);
        request_use_doorbell();
        long fd = fs_watch_names(true);
        int32_t none = 0;
        if (fd > 0 && !atomic_compare_exchange_strong(own, &none, (int32_t)fd)) {
            host(SYS_close, fd);
        }
    }
    return atomic_load(own);
}

static bool is_queue_empty(void) {
    struct pollfd queue = {.fd = watching_queue_descriptor(), .events = POLLIN};
    struct timespec at_once = {0};
    return queue.fd > 0 && host(SYS_ppoll, &queue, 1, &at_once, NULL, 0) == 0 &&
           !atomic_load(&shared->tree.is_catching_up);
}

void watching_catch_up(bool may_poll) {
    if (!may_poll || !is_queue_empty()) {
        fs_catch_up(false);
    }
}

void watching_stop(void) {
    if (watching_is_on()) {
        atomic_store(&tables()->names.watching, WATCHING_REFUSED);
        fs_catch_up(true);
    }
}
