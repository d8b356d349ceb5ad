#include "process/slots.h"

#include "files/descriptions.h"
#include "files/range_locks.h"
#include "files/stream_copies.h"
#include "ipc_objects/objects.h"
#include "net/host_poll.h"
#include "proc/thread_names.h"
#include "proc/traffic.h"
#include "process/credentials.h"
#include "process/scheduling.h"
#include "process/timers.h"
#include "ptrace/links.h"
#include "requests.h"
#include "terminals/terminals.h"
#include "text.h"
#include "wait.h"

enum {
    START_NAP_NANOS = 100 * 1000,
    MAX_START_NAPS = 10000,
};

/* A request of a slot's last owner may still be with fs. */
static bool is_reusable(uint32_t slot) {
    return atomic_load(&thread_record_at(slot)->ticket) == 0 &&
           atomic_load(&request_at(slot)->state) == REQUEST_IDLE;
}

uint32_t thread_slot_create(uint32_t process_slot) {
    uint32_t taken =
        pool_take_if(&tables()->thread_pool, 1, (uint32_t)areas.requests.count, is_reusable);
    if (taken) {
        struct thread_record *record = thread_record_at(taken);
        record->process = process_slot;
        record->killed = false;
        record->shared_locks = 0;
        record->tid = 0;
        record->waits_for = 0;
        record->waits_for_children = false;
        record->persona = current_thread()->record ? current_thread()->record->persona : 0;
        record->traffic = (struct traffic){0};
        scheduling_inherit(&record->scheduling);
        record->generation = (record->generation + 1) % (1U << (31 - TICKET_SLOT_BITS));
        atomic_store(&record->ticket, record->generation << TICKET_SLOT_BITS | (taken + 1));
    }
    return taken;
}

void thread_slot_free(uint32_t slot) {
    struct thread_record *record = thread_record_at(slot);
    traffic_add(&process_record_at(record->process)->ended_traffic, &record->traffic);
    thread_name_forget(slot);
    links_end(slot);
    atomic_store(&record->ticket, 0);
    pool_return(&tables()->thread_pool, slot);
}

uint32_t table_owner_of(uint32_t slot) {
    uint32_t lender = atomic_load(&descriptor_table_at(slot)->lender);
    return lender ? lender : slot;
}

bool is_table_shared(uint32_t slot) {
    bool may_be = process_record_at(slot)->has_lent_table;
    for (uint32_t other = 1; may_be && other < tables()->process_pool.extent; other++) {
        if (other != slot && table_owner_of(other) == slot) {
            return true;
        }
    }
    return table_owner_of(slot) != slot;
}

uint32_t process_slot_copy(bool borrows_table) {
    const struct process *parent = current_process();
    uint32_t slot = pool_take(&tables()->process_pool, 1, (uint32_t)areas.tables.count);
    if (!slot) {
        return 0;
    }
    struct process_record *record = process_record_at(slot);
    memset(record, 0, offsetof(struct process_record, limits));
    memcpy(record->limits, parent->record->limits, sizeof record->limits);
    record->group = atomic_load(&parent->record->group);
    record->session = parent->record->session;
    record->command = parent->record->command;
    record->oom_adjustment = parent->record->oom_adjustment;
    shared->left_terminal[slot] = shared->left_terminal[parent->slot];
    credentials_copy(parent->slot, slot);
    record->event_queue = atomic_load(&parent->record->event_queue);
    memcpy(record->kept_descriptors, parent->record->kept_descriptors,
           sizeof record->kept_descriptors);
    record->parent_slot = parent->slot;
    record->parent = process_status(parent->slot);
    record->parent_ticket = current_thread()->ticket;
    record->is_undumpable = parent->record->is_undumpable;
    record->umask = atomic_load(&parent->table_owner->umask);
    union process_status status = {.generation = process_status(slot).generation + 1,
                                   .state = PROCESS_STARTING};
    atomic_store(&shared->process_extent, tables()->process_pool.extent);
    atomic_store(&shared->processes[slot], status.word);
    if (borrows_table) {
        parent->table_owner->has_lent_table = true;
        atomic_store(&descriptor_table_at(slot)->lender, table_owner_of(parent->slot));
    } else {
        descriptors_copy(parent->slot, slot);
    }
    stream_copies_inherit(record);
    if (parent->record->uses_system_v) {
        segments_inherit(parent->slot, slot);
    }
    return slot;
}

void process_bind(struct process *process, uint32_t slot, int pid) {
    process->pid = pid;
    process->slot = slot;
    process->record = process_record_at(slot);
    process->table = descriptor_table_of(slot);
    process->table_owner = process_record_at(table_owner_of(slot));
}

bool process_announce(uint32_t slot, union process_status starting, int pid) {
    union process_status alive = {
        .pid = (uint32_t)pid, .generation = starting.generation, .state = PROCESS_ALIVE};
    if (process_status(slot).word == alive.word) {
        return true; /* The other side of the fork has done it. */
    }
    if (!atomic_compare_exchange_strong(&shared->processes[slot], &starting.word, alive.word)) {
        return starting.word == alive.word;
    }
    bitset_add(&shared->core.new_processes, slot);
    bool must_wake = !atomic_exchange(&shared->core.will_look, 1);
    if (atomic_load(&shared->core.always_looks)) {
        processes_expect_death();
    } else if (must_wake) {
        wake_core();
    }
    return true;
}

void processes_expect_death(void) {
    if (bitset_may_have_members(&shared->core.new_processes)) {
        atomic_store(&shared->core.must_look, 1);
        wake_core();
    }
}

void processes_watch_closely(void) {
    atomic_store(&shared->core.always_looks, 1);
    processes_expect_death();
}

int process_find_even_dead(int pid) {
    int found = process_find((uint32_t)pid);
    for (uint32_t slot = 1; found < 0 && slot < atomic_load(&shared->process_extent); slot++) {
        found = process_status(slot).pid == (uint32_t)pid ? (int)slot : -1;
    }
    return found;
}

static bool has_parent(const struct process_record *record) {
    return record->parent.pid && process_status(record->parent_slot).word == record->parent.word;
}

/* The nearest ancestor that has asked for orphans takes a dead parent's place. */
static int heir_of(uint32_t slot) {
    for (int depth = 0; depth < MAX_PROCESSES && has_parent(process_record_at(slot)); depth++) {
        slot = process_record_at(slot)->parent_slot;
        if (process_record_at(slot)->is_subreaper && !process_record_at(slot)->exited_tidily) {
            return (int)slot;
        }
    }
    return -1;
}

int process_parent(uint32_t slot) {
    const struct process_record *record = process_record_at(slot);
    if (!has_parent(record)) {
        return -1;
    }
    return process_record_at(record->parent_slot)->exited_tidily ? heir_of(record->parent_slot)
                                                                 : (int)record->parent_slot;
}

static void pass_on_children(uint32_t dead_slot, union process_status dead) {
    int heir = heir_of(dead_slot);
    for (uint32_t slot = 1; heir >= 0 && slot < tables()->process_pool.extent; slot++) {
        struct process_record *child = process_record_at(slot);
        if (child->parent_slot == dead_slot && child->parent.pid == dead.pid) {
            child->parent_slot = (uint32_t)heir;
            child->parent = process_status((uint32_t)heir);
        }
    }
}

/* A thread that has just been made may not have noted its ID yet. */
struct thread_record *thread_find(int tid) {
    for (int naps = 0; naps < MAX_START_NAPS; naps++) {
        bool any_is_starting = false;
        for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
            struct thread_record *record = thread_record_at(slot);
            if (record->ticket && record->tid == tid && slot != HOUSEKEEPER_SLOT) {
                return record;
            }
            any_is_starting |= record->ticket && !record->tid;
        }
        if (!any_is_starting || host(SYS_kill, tid, 0) < 0) {
            break;
        }
        nap(START_NAP_NANOS);
    }
    return NULL;
}

static void release_thread(uint32_t slot) {
    struct thread_record *record = thread_record_at(slot);
    for (uint32_t state = REQUEST_FOR_FS; state <= REQUEST_FOR_CORE; state++) {
        uint32_t unserved = state;
        atomic_compare_exchange_strong(&request_at(slot)->state, &unserved, REQUEST_IDLE);
    }
    bitset_remove(&shared->fs.ringing, slot);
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
    terminal_forget_reader(slot);
    host_wait_forget_sleeper(slot);
    thread_slot_free(slot);
}

static void release_other_threads(uint32_t process_slot) {
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        const struct thread_record *record = thread_record_at(slot);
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
            process_record_at(slot)->parent_slot == parent_slot &&
            process_change_state(slot, status, PROCESS_DEAD)) {
            ipc_wake_housekeeper();
        }
    }
}

/* Returns whether the process may have owed wake-ups. */
static bool reap(uint32_t slot, union process_status status) {
    struct process_record *record = process_record_at(slot);
    range_locks_release_all(record, status.pid);
    release_other_threads(slot);
    if (!record->exited_tidily) {
        abandon_unborn_children(slot);
    }
    timers_free_process(slot, false);
    pass_on_children(slot, status);
    terminals_note_exit((int)status.pid, record);
    if (record->uses_system_v) {
        segments_detach_all(slot);
        semaphores_undo(slot, (int)status.pid);
    }
    if (atomic_exchange(&descriptor_table_at(slot)->lender, 0)) {
        ipc_wake_housekeeper(); /* The lender's slot may be waiting for this. */
    }
    endpoint_raise(PROCESS_ENDS_ENDPOINT, &current_thread()->wakeups);
    if (is_table_shared(slot)) {
        return false; /* It stays dead until its borrowers are, and is then reaped again. */
    }
    descriptors_close_all(slot);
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
    stream_copies_check();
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
        struct thread_record *record = thread_record_at(slot);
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
