/* System V semaphores. A waiter tries its operations again whenever any set has changed. */
#include "ipc_objects/objects.h"

#include "clock.h"
#include "wait.h"

#include <sys/sem.h>

enum {
    WOULD_WAIT = 1, /* from an attempt under IPC_NOWAIT, which must not be repeated */
    WAITS_FOR_SEMAPHORE = 1 << 30,
};

static struct semaphore *semaphores_of(const struct ipc_object *set) {
    return ipc_tables()->semaphores[object_index(FAMILY_SEMAPHORES, set)];
}

static uint32_t waiting_code(const struct ipc_object *set, uint32_t number, bool for_zero) {
    return WAITS_FOR_SEMAPHORE |
           (object_index(FAMILY_SEMAPHORES, set) * MAX_SET_SIZE + number) << 1 | for_zero;
}

static void announce_change(void) {
    endpoint_raise(SEMAPHORES_ENDPOINT, &current_thread()->wakeups);
}

/* ---- The journal ---- */

static void plan_store(uint32_t *count, const int32_t *place, int32_t value) {
    struct journal *journal = &ipc_tables()->journal;
    journal->stores[*count].offset = (uint32_t)((const char *)place - (const char *)tables());
    journal->stores[(*count)++].value = value;
}

void semaphores_replay_journal(void) {
    struct journal *journal = &ipc_tables()->journal;
    for (uint32_t i = 0; i < journal->count; i++) {
        *(int32_t *)((char *)tables() + journal->stores[i].offset) = journal->stores[i].value;
    }
    atomic_signal_fence(memory_order_seq_cst);
    journal->count = 0;
}

static void commit(uint32_t count) {
    atomic_signal_fence(memory_order_seq_cst);
    ipc_tables()->journal.count = count;
    atomic_signal_fence(memory_order_seq_cst);
    semaphores_replay_journal();
    announce_change();
}

/* ---- SEM_UNDO ---- */

static struct undo_entry *undo_entries_end(void) {
    return ipc_tables()->undo_entries + ipc_tables()->undo_extent;
}

/* The caller's entry, which is made if need be. NULL if there is no room. */
static struct undo_entry *undo_entry_for(const struct ipc_object *set, uint16_t number) {
    struct undo_entry wanted = {0, (uint16_t)object_index(FAMILY_SEMAPHORES, set), number, 0};
    struct undo_entry *vacant = undo_entries_end();
    for (struct undo_entry *entry = ipc_tables()->undo_entries; entry < undo_entries_end();
         entry++) {
        if (entry->process == current_process()->slot && entry->set == wanted.set &&
            entry->number == number) {
            return entry;
        }
        vacant = entry->process ? vacant : entry;
    }
    if (vacant == ipc_tables()->undo_entries + MAX_UNDO_ENTRIES) {
        return NULL;
    }
    ipc_tables()->undo_extent += vacant == undo_entries_end();
    current_process()->record->uses_system_v = true;
    *vacant = wanted;
    atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
    vacant->process = current_process()->slot;
    return vacant;
}

/* With a number of -1, for the whole set. */
static void forget_undo_entries(const struct ipc_object *set, int number) {
    for (struct undo_entry *entry = ipc_tables()->undo_entries; entry < undo_entries_end();
         entry++) {
        if (entry->set == object_index(FAMILY_SEMAPHORES, set) &&
            (number < 0 || entry->number == number)) {
            entry->process = 0;
        }
    }
}

void semaphores_undo(uint32_t slot, int pid) {
    for (struct undo_entry *entry = ipc_tables()->undo_entries; entry < undo_entries_end();
         entry++) {
        if (entry->process != slot) {
            continue;
        }
        struct semaphore *semaphore = &ipc_tables()->semaphores[entry->set][entry->number];
        int32_t value = semaphore->value + entry->adjustment;
        uint32_t count = 0;
        plan_store(&count, &semaphore->value,
                   value < 0 ? 0 : (int32_t)smaller((size_t)value, LARGEST_SEMAPHORE_VALUE));
        plan_store(&count, &semaphore->pid, entry->adjustment ? pid : semaphore->pid);
        plan_store(&count, (const int32_t *)&entry->process, 0);
        commit(count);
    }
}

/* ---- Operations ---- */

struct semaphore_call {
    int id;
    bool found_before;
    size_t count;
    struct sembuf operations[MAX_SEMAPHORE_OPERATIONS];
};

/* What the operations up to and including `last` add to its semaphore. */
static int32_t change_through(const struct semaphore_call *call, size_t last, bool only_undone) {
    int32_t change = 0;
    for (size_t i = 0; i <= last; i++) {
        const struct sembuf *operation = &call->operations[i];
        if (operation->sem_num == call->operations[last].sem_num &&
            (!only_undone || operation->sem_flg & SEM_UNDO)) {
            change += operation->sem_op;
        }
    }
    return change;
}

static long operate(const struct semaphore_call *call, struct ipc_object *set) {
    uint32_t count = 0;
    for (size_t i = 0; i < call->count; i++) {
        const struct sembuf *operation = &call->operations[i];
        struct semaphore *semaphore = &semaphores_of(set)[operation->sem_num];
        int32_t value = semaphore->value + change_through(call, i, false);
        if (value < 0 || (operation->sem_op == 0 && value != 0)) {
            current_thread()->record->waits_for =
                waiting_code(set, operation->sem_num, operation->sem_op == 0);
            return operation->sem_flg & IPC_NOWAIT ? WOULD_WAIT : -EAGAIN;
        }
        struct undo_entry *undo =
            operation->sem_flg & SEM_UNDO ? undo_entry_for(set, operation->sem_num) : NULL;
        if (value > LARGEST_SEMAPHORE_VALUE || (operation->sem_flg & SEM_UNDO && !undo)) {
            return value > LARGEST_SEMAPHORE_VALUE ? -ERANGE : -ENOMEM;
        }
        plan_store(&count, &semaphore->value, value);
        plan_store(&count, &semaphore->pid, current_process()->pid);
        if (undo) {
            plan_store(&count, &undo->adjustment, undo->adjustment - change_through(call, i, true));
        }
    }
    commit(count);
    object_note_use(set, 0, current_process()->pid);
    return 0;
}

static long try_operate(void *context) {
    struct semaphore_call *call = context;
    struct ipc_object *set = NULL;
    uint32_t access = MAY_READ;
    uint32_t highest = 0;
    for (size_t i = 0; i < call->count; i++) {
        access = call->operations[i].sem_op ? MAY_WRITE : access;
        highest = call->operations[i].sem_num > highest ? call->operations[i].sem_num : highest;
    }
    tables_lock();
    long result = object_find_again(FAMILY_SEMAPHORES, call->id, access, &call->found_before, &set);
    if (result == 0) {
        result = highest < set->size ? operate(call, set) : -EFBIG;
    }
    tables_unlock();
    return result;
}

long sys_semtimedop(int id, guest_ptr operations, unsigned count, guest_ptr time) {
    struct semaphore_call call = {.id = id, .count = count};
    int64_t timeout = time ? read_timespec(time) : 0;
    if (timeout < 0 || count == 0 || count > MAX_SEMAPHORE_OPERATIONS) {
        return timeout < 0 ? timeout : (count ? -E2BIG : -EINVAL);
    }
    long result = copy_in(call.operations, operations, count * sizeof *call.operations);
    result = result < 0 ? result : try_operate(&call);
    if (result == -EAGAIN && (!time || timeout > 0)) {
        result = retry_when_raised(SEMAPHORES_ENDPOINT, timeout, try_operate, &call);
    }
    current_thread()->record->waits_for = 0;
    if (result == -ERESTARTSYS) {
        return -EINTR;
    }
    return result == WOULD_WAIT ? -EAGAIN : result;
}

long sys_semop(int id, guest_ptr operations, unsigned count) {
    return sys_semtimedop(id, operations, count, 0);
}

long sys_semget(int key, unsigned count, int flags) {
    struct ipc_object *set = NULL;
    tables_lock();
    long result =
        count > MAX_SET_SIZE ? -EINVAL : object_get(FAMILY_SEMAPHORES, key, flags, count, &set);
    if (result == 0 && !set->in_use) {
        for (unsigned i = 0; i < count; i++) {
            semaphores_of(set)[i] = (struct semaphore){0};
        }
        forget_undo_entries(set, -1);
        result = count ? 0 : -EINVAL;
    }
    result = result < 0 ? result : object_publish(FAMILY_SEMAPHORES, set);
    tables_unlock();
    return result;
}

/* ---- semctl ---- */

static long set_values(struct ipc_object *set, int number, const uint16_t *values) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < (number < 0 ? set->size : 1); i++) {
        struct semaphore *semaphore = &semaphores_of(set)[number < 0 ? i : (uint32_t)number];
        if (values[i] > LARGEST_SEMAPHORE_VALUE) {
            return -ERANGE;
        }
        plan_store(&count, &semaphore->value, values[i]);
        plan_store(&count, &semaphore->pid, current_process()->pid);
    }
    forget_undo_entries(set, number);
    commit(count);
    set->changed_at = seconds_now();
    return 0;
}

static long control_one(struct ipc_object *set, int number, int command, int value) {
    if (number < 0 || (uint64_t)number >= set->size) {
        return -EINVAL;
    }
    switch (command) {
    case GETVAL:
        return semaphores_of(set)[number].value;
    case GETPID:
        return semaphores_of(set)[number].pid;
    case SETVAL:
        return value < 0 || value > LARGEST_SEMAPHORE_VALUE
                   ? -ERANGE
                   : set_values(set, number, &(uint16_t){(uint16_t)value});
    default:
        return count_waiters(waiting_code(set, (uint32_t)number, command == GETZCNT));
    }
}

static long control(struct ipc_object *set, int number, int command, guest_ptr argument) {
    uint16_t values[MAX_SET_SIZE];
    struct semid_ds status = {.sem_perm = object_permissions(set),
                              .sem_otime = set->used_at[0],
                              .sem_ctime = set->changed_at,
                              .sem_nsems = set->size};
    switch (command) {
    case IPC_STAT:
        return copy_out(argument, &status, sizeof status);
    case IPC_SET:
        if (copy_in(&status, argument, sizeof status) < 0) {
            return -EFAULT;
        }
        object_set_permissions(set, &status.sem_perm);
        return 0;
    case IPC_RMID:
        set->in_use = false;
        announce_change();
        return 0;
    case GETALL:
        for (uint32_t i = 0; i < set->size; i++) {
            values[i] = (uint16_t)semaphores_of(set)[i].value;
        }
        return copy_out(argument, values, set->size * sizeof *values);
    case SETALL:
        return copy_in(values, argument, set->size * sizeof *values) < 0
                   ? -EFAULT
                   : set_values(set, -1, values);
    default:
        return control_one(set, number, command, (int)argument);
    }
}

static long describe_at(int index, uint32_t access, guest_ptr address) {
    struct ipc_object *set = NULL;
    tables_lock();
    long id = object_find_at(FAMILY_SEMAPHORES, index, access, &set);
    long result = id < 0 ? id : control(set, 0, IPC_STAT, address);
    tables_unlock();
    return result < 0 ? result : id;
}

long sys_semctl(int id, int number, int command, guest_ptr argument) {
    if (command == IPC_INFO || command == SEM_INFO) {
        return semaphores_summarise(command == SEM_INFO, argument);
    }
    if (command == SEM_STAT || command == SEM_STAT_ANY) {
        return describe_at(id, command == SEM_STAT ? MAY_READ : 0, argument);
    }
    if (command < 0 || (command > IPC_STAT && command < GETPID) || command > SETALL) {
        return -EINVAL;
    }
    struct ipc_object *set = NULL;
    uint32_t access = command == SETVAL || command == SETALL ? MAY_WRITE : MAY_READ;
    tables_lock();
    long result = command == IPC_SET || command == IPC_RMID
                      ? object_find_owned(FAMILY_SEMAPHORES, id, &set)
                      : object_find(FAMILY_SEMAPHORES, id, access, &set);
    result = result < 0 ? result : control(set, number, command, argument);
    tables_unlock();
    return result;
}
