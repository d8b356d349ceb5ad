#include "tables.h"

#include "stubs.h"
#include "thread.h"

void tables_lock(void) {
    if (current_thread()->lock_depth++ == 0 && lock_acquire(&tables()->lock)) {
        tables_recover();
    }
}

void tables_unlock(void) {
    struct thread *thread = current_thread();
    if (--thread->lock_depth > 0) {
        return;
    }
    lock_release(&tables()->lock);
    if (thread->must_close_released) {
        thread->must_close_released = false;
        fs_close_released();
    }
    wakeups_deliver(&thread->wakeups);
}

uint32_t pool_take(struct pool *pool, uint32_t first, uint32_t limit) {
    int index = bitset_take(&pool->unused, first);
    if (index >= 0) {
        return (uint32_t)index;
    }
    uint32_t fresh = pool->extent > first ? pool->extent : first;
    if (fresh >= limit) {
        return 0;
    }
    pool->extent = fresh + 1;
    return fresh;
}

void pool_return(struct pool *pool, uint32_t index) {
    bitset_add(&pool->unused, index);
}
