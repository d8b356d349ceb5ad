#include "files/descriptions.h"

#include "files/direct.h"
#include "files/ends.h"
#include "files/epoll.h"
#include "files/fifo.h"
#include "files/late_close.h"
#include "files/own_locks.h"
#include "files/stream_copies.h"
#include "net/host_epoll.h"
#include "net/switched.h"
#include "terminals/terminals.h"
#include "text.h"
#include "tree/private/opening.h"

static _Atomic uint32_t *push_hold(struct thread *thread) {
    return &thread->record->holds[thread->hold_count++];
}

static _Atomic uint32_t *fill_gap_or_push_hold(struct thread *thread) {
    for (uint32_t position = 0; position < thread->hold_count; position++) {
        if (!atomic_load_explicit(&thread->record->holds[position], memory_order_relaxed)) {
            return &thread->record->holds[position];
        }
    }
    return push_hold(thread);
}

/* With the lock held. */
static struct description *hold_with_reference(struct description *description) {
    description->references++;
    atomic_store(fill_gap_or_push_hold(current_thread()),
                 index_of(description) | HOLD_OWNS_REFERENCE);
    return description;
}

struct description *description_create(enum description_kind kind, uint32_t flags) {
    tables_lock();
    uint32_t index = pool_take(&tables()->description_pool, 1, MAX_DESCRIPTIONS);
    struct description *description = index ? description_at(index) : NULL;
    if (description) {
        *description =
            (struct description){.flags = flags, .generation = description->generation + 1};
        /* The kind comes first: recovery frees a slot without one, whatever holds it. */
        description->kind = (uint8_t)kind;
        hold_with_reference(description);
    }
    tables_unlock();
    return description;
}

struct description *description_hold_index(uint32_t index) {
    tables_lock();
    struct description *description = description_at(index);
    description = description->kind != KIND_NONE ? hold_with_reference(description) : NULL;
    tables_unlock();
    return description;
}

/* The newest hold on the description. Those that were released before their turn leave gaps. */
static _Atomic uint32_t *pop_hold(struct thread *thread, uint32_t index) {
    _Atomic uint32_t *holds = thread->record->holds;
    uint32_t position = thread->hold_count - 1;
    while (position > 0 && (atomic_load_explicit(&holds[position], memory_order_relaxed) &
                            ENTRY_DESCRIPTION) != index) {
        position--;
    }
    if (position == thread->hold_count - 1) {
        do {
            thread->hold_count--;
        } while (thread->hold_count > 0 &&
                 !atomic_load_explicit(&holds[thread->hold_count - 1], memory_order_relaxed));
    }
    return &holds[position];
}

static void release_hold(struct thread *thread, uint32_t index) {
    _Atomic uint32_t *slot = pop_hold(thread, index);
    uint32_t hold = atomic_load_explicit(slot, memory_order_relaxed);
    if (!(hold & HOLD_OWNS_REFERENCE)) {
        if (!thread->process->threaded) {
            atomic_store_explicit(slot, 0, memory_order_relaxed);
            return;
        }
        if (atomic_compare_exchange_strong(slot, &hold, 0)) {
            return; /* This fails if pass_reference_to_holder came first. */
        }
    }
    tables_lock();
    atomic_store(slot, 0);
    description_drop(description_at(hold));
    tables_unlock();
}

struct description *description_hold_entry(uint32_t table_index) {
    struct thread *thread = current_thread();
    _Atomic uint32_t *entry = &thread->process->table->entries[table_index];
    for (;;) {
        uint32_t index = atomic_load(entry) & ENTRY_DESCRIPTION;
        if (!index) {
            return NULL;
        }
        if (!thread->process->threaded) {
            atomic_store_explicit(push_hold(thread), index, memory_order_relaxed);
            return description_at(index);
        }
        /* A closer clears the entry and then looks at holds; this does the same in reverse. */
        atomic_store(push_hold(thread), index);
        if ((atomic_load(entry) & ENTRY_DESCRIPTION) == index) {
            return description_at(index);
        }
        release_hold(thread, index);
    }
}

void description_release(struct description *const *held) {
    if (*held) {
        release_hold(current_thread(), index_of(*held));
    }
}

/* Returns the first hold, of a thread that uses this table, that is exactly `wanted`, or NULL. */
static _Atomic uint32_t *find_hold(uint32_t wanted) {
    const struct process *process = current_process();
    struct thread *thread = process->threaded ? &first_thread_block.thread : current_thread();
    for (; thread; thread = process->threaded ? thread->next : NULL) {
        struct thread_record *record = thread->record;
        bool ours = atomic_load(&thread->in_use) && record && record->ticket == thread->ticket &&
                    thread->process->table == process->table;
        for (int i = 0; ours && i < MAX_HOLDS; i++) {
            if (atomic_load(&record->holds[i]) == wanted) {
                return &record->holds[i];
            }
        }
    }
    return NULL;
}

static bool pass_reference_to_holder(uint32_t index) {
    for (_Atomic uint32_t *hold; (hold = find_hold(index));) {
        uint32_t expected = index;
        if (atomic_compare_exchange_strong(hold, &expected, index | HOLD_OWNS_REFERENCE)) {
            return true;
        }
    }
    return false;
}

static bool process_has_other_reference(const struct description *description) {
    return description->references > 1 && (descriptor_names(description) ||
                                           find_hold(index_of(description) | HOLD_OWNS_REFERENCE));
}

static bool has_host_descriptor(const struct description *file) {
    return direct_is_open(file) || direct_is_open(description_at(file->contents)) ||
           direct_is_open(description_at(file->lower_contents));
}

static void close_host_descriptors(const struct description *file) {
    direct_close(file);
    direct_close(description_at(file->contents));
    direct_close(description_at(file->lower_contents));
}

void description_pin(struct description *file) {
    file->references++;
    file->is_pinned = true;
}

void description_unpin(struct description *file) {
    file->is_pinned = false;
    description_unreference(file);
}

void description_drop(struct description *description) {
    if (pass_reference_to_holder(index_of(description))) {
        return;
    }
    if (description->kind == KIND_STREAM) {
        current_thread()->must_settle_streams = true;
    }
    if (description->kind == KIND_FILE && has_host_descriptor(description) &&
        !process_has_other_reference(description)) {
        close_host_descriptors(description);
    }
    if (switched_may_be_unused(description) && !process_has_other_reference(description)) {
        switched_close(description);
    }
    if (host_epoll_is_open(description) && !process_has_other_reference(description)) {
        host_epoll_close(description);
    }
    description_unreference(description);
}

// NOLINTBEGIN(misc-no-recursion): a description that another one refers to refers to at most a
// lender
void description_unreference(struct description *description) {
    if (--description->references == 0) {
        description_destroy(description);
    }
}

static void leave_tree(struct description *description) {
    if (description->node || description->contents || description->lower_contents) {
        private_close(description);
    } else if (!description->borrows) {
        late_close_mark(description);
    }
    uint16_t lender = description->lender;
    description->lender = 0;
    if (lender) {
        description_unreference(description_at(lender));
    }
}

/* Every step before the last may be repeated by recovery. */
void description_destroy(struct description *description) {
    uint32_t endpoint = description->endpoint;
    if (description->has_been_locked) {
        own_locks_release_description(description);
    }
    if (is_in_tree(description)) {
        leave_tree(description);
    } else if (description->kind == KIND_WATCHER) {
        late_close_mark(description);
    }
    if (endpoint) {
        epoll_forget_description(description);
    }
    if (description->kind == KIND_FIFO) {
        fifo_count(description, -1);
    }
    if (description->kind == KIND_TERMINAL) {
        terminal_count(description, -1);
    }
    if (description->kind == KIND_STREAM && end_at(endpoint)->descriptions == 1) {
        stream_copies_note_unused(description->device);
    }
    if (description->kind == KIND_EPOLL) {
        epoll_destroy(description);
    }
    description->kind = KIND_NONE;
    pool_return(&tables()->description_pool, index_of(description));
    if (endpoint) {
        end_at(endpoint)->descriptions--;
        end_close_if_unused(endpoint);
    }
}
// NOLINTEND(misc-no-recursion)
