#include "tables.h"

#include "requests.h"
#include "stubs.h"
#include "thread.h"

void tables_lock(void) {
    struct thread *thread = current_thread();
    if (thread->lock_depth++ > 0) {
        return;
    }
    bool is_inherited = lock_acquire(&tables()->lock);
    if (is_inherited && tables()->lock_holder) {
        request_outwait_dead(tables()->lock_holder);
    }
    tables()->lock_holder = thread->ticket;
    if (is_inherited) {
        tables_recover();
    }
}

void tables_unlock(void) {
    struct thread *thread = current_thread();
    if (--thread->lock_depth > 0) {
        return;
    }
    tables()->lock_holder = 0;
    lock_release(&tables()->lock);
    if (thread->must_close_released) {
        thread->must_close_released = false;
        fs_close_released();
    }
    wakeups_deliver(&thread->wakeups);
}

uint32_t pool_take(struct pool *pool, uint32_t first, uint32_t limit) {
    return pool_take_if(pool, first, limit, NULL);
}

uint32_t pool_take_if(struct pool *pool, uint32_t first, uint32_t limit,
                      bool (*is_reusable)(uint32_t)) {
    for (int index = bitset_next(&pool->unused, first); index >= 0;
         index = bitset_next(&pool->unused, (uint32_t)index + 1)) {
        if (!is_reusable || is_reusable((uint32_t)index)) {
            bitset_remove(&pool->unused, (uint32_t)index);
            return (uint32_t)index;
        }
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
