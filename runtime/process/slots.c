#include "process/slots.h"

#include "files/descriptions.h"
#include "files/range_locks.h"
#include "process/timers.h"
#include "requests.h"
#include "text.h"
#include "wait.h"

/* A request of a slot's last owner may still be with a worker. */
static bool is_reusable(uint32_t slot) {
    return atomic_load(&tables()->threads[slot].ticket) == 0 &&
           atomic_load(&shared->requests[slot].state) == REQUEST_IDLE;
}

uint32_t thread_slot_create(uint32_t process_slot) {
    uint32_t taken = pool_take_if(&tables()->thread_pool, 1, MAX_THREADS, is_reusable);
    if (taken) {
        struct thread_record *record = &tables()->threads[taken];
        record->process = process_slot;
        record->killed = false;
        record->shared_locks = 0;
        record->generation = (record->generation + 1) % (1U << (31 - TICKET_SLOT_BITS));
        atomic_store(&record->ticket, record->generation << TICKET_SLOT_BITS | (taken + 1));
    }
    return taken;
}

void thread_slot_free(uint32_t slot) {
    atomic_store(&tables()->threads[slot].ticket, 0);
    pool_return(&tables()->thread_pool, slot);
}

uint32_t process_slot_copy(void) {
    const struct process *parent = current_process();
    uint32_t slot = pool_take(&tables()->process_pool, 1, MAX_PROCESSES);
    if (!slot) {
        return 0;
    }
    struct process_record *record = &tables()->processes[slot];
    memset(record, 0, offsetof(struct process_record, limits));
    memcpy(record->limits, parent->record->limits, sizeof record->limits);
    record->nice = parent->record->nice;
    record->parent_slot = parent->slot;
    record->parent = process_status(parent->slot);
    record->umask = atomic_load(&parent->record->umask);
    union process_status status = {.generation = process_status(slot).generation + 1,
                                   .state = PROCESS_STARTING};
    atomic_store(&shared->process_extent, tables()->process_pool.extent);
    atomic_store(&shared->processes[slot], status.word);
    descriptors_copy(parent->slot, slot);
    return slot;
}

void process_bind(struct process *process, uint32_t slot, int pid) {
    process->pid = pid;
    process->slot = slot;
    process->record = &tables()->processes[slot];
    process->table = &shared->tables[slot];
}

bool process_announce(uint32_t slot, union process_status starting, int pid) {
    union process_status alive = {
        .pid = (uint32_t)pid, .generation = starting.generation, .state = PROCESS_ALIVE};
    if (!atomic_compare_exchange_strong(&shared->processes[slot], &starting.word, alive.word)) {
        return starting.word == alive.word;
    }
    bitset_add(&shared->core.new_processes, slot);
    wake_core();
    return true;
}

static void release_thread(uint32_t slot) {
    struct thread_record *record = &tables()->threads[slot];
    for (uint32_t state = REQUEST_FOR_FS; state <= REQUEST_FOR_CORE; state++) {
        uint32_t unserved = state;
        atomic_compare_exchange_strong(&shared->requests[slot].state, &unserved, REQUEST_IDLE);
    }
    for (int i = 0; i < MAX_HOLDS; i++) {
        uint32_t hold = atomic_exchange(&record->holds[i], 0);
        struct description *description = description_at(hold);
        if (hold && description->endpoint) {
            /* It may have died between changing the channel and raising it. */
            endpoint_raise(description->endpoint, &current_thread()->wakeups);
            endpoint_raise(peer_of(description->endpoint), &current_thread()->wakeups);
        }
        if (hold & HOLD_OWNS_REFERENCE) {
            description_unreference(description);
        }
    }
    thread_slot_free(slot);
}

static void release_other_threads(uint32_t process_slot) {
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        const struct thread_record *record = &tables()->threads[slot];
        if (record->ticket && record->process == process_slot && slot != current_thread()->slot) {
            release_thread(slot);
        }
    }
}

/* A thread that died in fork may have left a slot without a child. If there is one, it gives up. */
static void abandon_unborn_children(uint32_t parent_slot) {
    for (uint32_t slot = 1; slot < tables()->process_pool.extent; slot++) {
        union process_status status = process_status(slot);
        if (status.state == PROCESS_STARTING &&
            tables()->processes[slot].parent_slot == parent_slot &&
            process_change_state(slot, status, PROCESS_DEAD)) {
            ipc_wake_keeper();
        }
    }
}

/* Returns whether the process may have owed wake-ups. */
static bool reap(uint32_t slot, union process_status status) {
    struct process_record *record = &tables()->processes[slot];
    range_locks_release_all(record, status.pid);
    release_other_threads(slot);
    descriptors_close_all(slot);
    if (!record->exited_tidily) {
        abandon_unborn_children(slot);
    }
    timers_free_process(slot, false);
    process_change_state(slot, status, PROCESS_FREE);
    pool_return(&tables()->process_pool, slot);
    return !record->exited_tidily;
}

void processes_reap(void) {
    bool owed = false;
    tables_lock();
    for (uint32_t slot = 1; slot < tables()->process_pool.extent; slot++) {
        union process_status status = process_status(slot);
        if (status.state == PROCESS_DEAD) {
            owed |= reap(slot, status);
        }
    }
    tables_unlock();
    if (owed) {
        wake_everyone();
    }
}

void processes_reap_child(int pid) {
    int slot = process_find((uint32_t)pid);
    union process_status status = process_status((uint32_t)slot);
    if (slot >= 0 && status.pid == (uint32_t)pid && status.state == PROCESS_ALIVE) {
        process_change_state((uint32_t)slot, status, PROCESS_DEAD);
    }
    processes_reap();
}

void threads_reap_siblings(void) {
    const struct thread *self = current_thread();
    bool any = false;
    /* First without the lock, which one of them may have died holding. */
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        struct thread_record *record = &tables()->threads[slot];
        if (record->ticket && record->process == self->process->slot && slot != self->slot) {
            record->killed = true;
            any = true;
        }
    }
    if (any) {
        tables_lock();
        release_other_threads(self->process->slot);
        abandon_unborn_children(self->process->slot);
        tables_unlock();
        wake_everyone();
    }
}
