/*
 * Repairs the tables after a process died in the middle of changing them. The facts are: which
 * slots are in use, what descriptor tables and holds name, and what descriptions, epoll items and
 * sockets say about themselves. Everything else is thrown away and counted again.
 */
#include "files/descriptions.h"
#include "files/ends.h"
#include "files/epoll.h"
#include "files/fifo.h"
#include "ipc_objects/objects.h"
#include "net/sockets.h"
#include "tables.h"
#include "terminals/terminals.h"
#include "tree/private/transaction.h"

static void set_unused(struct pool *pool, uint32_t index, bool unused) {
    if (unused) {
        bitset_add(&pool->unused, index);
    } else {
        bitset_remove(&pool->unused, index);
    }
}

static void count_table(uint32_t slot) {
    struct descriptor_table *table = descriptor_table_at(slot);
    for (uint32_t i = 0; i < ANCHOR_COUNT + atomic_load(&table->extent); i++) {
        description_at(atomic_load(&table->entries[i]))->references++;
    }
    process_record_at(slot)->lowest_free_descriptor = 0;
}

static void count_references_of(struct description *description) {
    if (!is_in_tree(description)) {
        return;
    }
    description->references += description->kind == KIND_FILE && description->is_pinned ? 1 : 0;
    description_at(description->lender)->references++;
    description_at(description->contents)->references++;
    description_at(description->lower_contents)->references++;
}

static void count_references(void) {
    struct tables *all = tables();
    for (uint32_t i = 0; i < all->description_pool.extent; i++) {
        description_at(i)->references = 0;
    }
    for (uint32_t i = 1; i < all->description_pool.extent; i++) {
        count_references_of(description_at(i));
    }
    for (uint32_t slot = 1; slot < all->process_pool.extent; slot++) {
        set_unused(&all->process_pool, slot, process_status(slot).state == PROCESS_FREE);
        count_table(slot);
    }
    for (uint32_t slot = 1; slot < all->thread_pool.extent; slot++) {
        struct thread_record *thread = thread_record_at(slot);
        set_unused(&all->thread_pool, slot, atomic_load(&thread->ticket) == 0);
        for (int i = 0; i < MAX_HOLDS; i++) {
            uint32_t hold = atomic_load(&thread->holds[i]);
            description_at(hold)->references += (hold & HOLD_OWNS_REFERENCE) != 0;
        }
    }
}

/* Steps through the endpoints that have ever been used: the guest's, and then net's. */
static uint32_t next_endpoint(uint32_t endpoint) {
    endpoint++;
    if (endpoint < FIRST_NET_ENDPOINT && endpoint >= first_free_endpoint() &&
        endpoint >= 2 * tables()->channel_pool.extent) {
        endpoint = FIRST_NET_ENDPOINT;
    }
    return endpoint < FIRST_NET_ENDPOINT + tables()->net_endpoint_extent ? endpoint : 0;
}

static void count_descriptions(void) {
    struct tables *all = tables();
    for (uint32_t endpoint = 1; endpoint; endpoint = next_endpoint(endpoint)) {
        end_at(endpoint)->descriptions = 0;
        end_at(endpoint)->first_item = 0;
        end_at(endpoint)->parcels = 0;
        end_at(endpoint)->fifo.readers = 0;
        end_at(endpoint)->fifo.writers = 0;
        socket_forget_chains(endpoint);
    }
    for (uint32_t number = 0; number < MAX_TERMINALS; number++) {
        if (terminal_at(number)->masters || terminal_at(number)->slaves) {
            terminal_at(number)->masters = terminal_at(number)->slaves = 0;
        }
    }
    for (uint32_t watcher = FIRST_EPOLL_WATCHER; watcher < all->watcher_pool.extent; watcher++) {
        set_unused(&all->watcher_pool, watcher, true);
    }
    for (uint32_t i = 1; i < all->description_pool.extent; i++) {
        struct description *description = description_at(i);
        set_unused(&all->description_pool, i, description->kind == KIND_NONE);
        if (description->kind != KIND_NONE) {
            end_at(description->endpoint)->descriptions++;
        }
        if (description->kind == KIND_FIFO) {
            fifo_count(description, 1);
        }
        if (description->kind == KIND_TERMINAL) {
            terminal_count(description, 1);
        }
        if (description->kind == KIND_EPOLL) {
            set_unused(&all->watcher_pool, description->watcher, false);
        }
    }
}

static void count_parcels_and_timers(void) {
    struct tables *all = tables();
    for (uint32_t i = 1; i < all->parcel_pool.extent; i++) {
        const struct parcel *parcel = &all->parcels[i];
        set_unused(&all->parcel_pool, i, parcel->receiver == 0);
        if (parcel->receiver) {
            description_at(parcel->description)->references++;
            end_at(parcel->receiver)->parcels++;
        }
    }
    for (uint32_t i = 1; i < all->timer_pool.extent; i++) {
        struct timer *timer = &all->timers[i];
        if (timer->kind == TIMER_DESCRIPTOR && end_at(timer->owner)->timer != i) {
            timer->kind = TIMER_NONE;
        }
        set_unused(&all->timer_pool, i, timer->kind == TIMER_NONE);
    }
}

static void rebuild_chains(void) {
    struct tables *all = tables();
    for (uint32_t i = 1; i < all->item_pool.extent; i++) {
        set_unused(&all->item_pool, i, all->items[i].watcher == 0);
        if (all->items[i].watcher) {
            epoll_link_item(i);
        }
    }
    for (uint32_t endpoint = 1; endpoint; endpoint = next_endpoint(endpoint)) {
        socket_restore_chains(endpoint);
    }
    for (uint32_t channel = first_free_endpoint() / 2; channel < all->channel_pool.extent;
         channel++) {
        set_unused(&all->channel_pool, channel,
                   !end_at(2 * channel)->in_use && !end_at(2 * channel + 1)->in_use);
    }
}

static void release_orphans(void) {
    struct tables *all = tables();
    for (uint32_t i = 1; i < all->description_pool.extent; i++) {
        if (description_at(i)->kind != KIND_NONE && description_at(i)->references == 0) {
            description_destroy(description_at(i));
        }
    }
    for (uint32_t endpoint = first_free_endpoint(); endpoint; endpoint = next_endpoint(endpoint)) {
        end_close_if_unused(endpoint);
    }
}

void tables_recover(void) {
    transaction_recover();
    count_references();
    count_descriptions();
    count_parcels_and_timers();
    ipc_objects_recover();
    rebuild_chains();
    transaction_finish_recovery();
    release_orphans();
}
