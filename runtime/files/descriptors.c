/* A process's descriptor table. */
#include "files/descriptions.h"

#include "files/range_locks.h"

uint32_t descriptor_limit(void) {
    return (uint32_t)smaller(current_process()->record->limits[RLIMIT_NOFILE].rlim_cur,
                             MAX_DESCRIPTORS);
}

static long find_free(uint32_t lowest) {
    struct process *process = current_process();
    uint32_t *hint = &process->table_owner->lowest_free_descriptor;
    uint32_t limit = descriptor_limit();
    uint32_t fd = lowest > *hint ? lowest : *hint;
    while (fd < limit && atomic_load(&process->table->entries[ANCHOR_COUNT + fd])) {
        fd++;
    }
    if (lowest <= *hint) {
        *hint = fd;
    }
    return fd < limit ? (long)fd : -EMFILE;
}

bool descriptor_is_available(void) {
    tables_lock();
    bool available = find_free(0) >= 0;
    tables_unlock();
    return available;
}

bool descriptor_names(const struct description *description) {
    struct descriptor_table *table = current_process()->table;
    for (uint32_t i = 0; i < ANCHOR_COUNT + atomic_load(&table->extent); i++) {
        if ((atomic_load(&table->entries[i]) & ENTRY_DESCRIPTION) == index_of(description)) {
            return true;
        }
    }
    return false;
}

/* With the lock held. */
static void set_entry(uint32_t table_index, struct description *description, bool close_on_exec) {
    struct process *process = current_process();
    uint32_t entry = 0;
    if (description) {
        description->references++;
        entry = index_of(description) | (close_on_exec ? ENTRY_CLOSE_ON_EXEC : 0);
    }
    if (table_index >= ANCHOR_COUNT) {
        uint32_t fd = table_index - ANCHOR_COUNT;
        if (entry && fd >= atomic_load(&process->table->extent)) {
            atomic_store(&process->table->extent, fd + 1);
        }
        if (!entry && fd < process->table_owner->lowest_free_descriptor) {
            process->table_owner->lowest_free_descriptor = fd;
        }
    }
    uint32_t previous = atomic_exchange(&process->table->entries[table_index], entry);
    if (previous) {
        description_drop(description_at(previous));
    }
}

long descriptor_install(struct description *description, bool close_on_exec, uint32_t lowest) {
    tables_lock();
    long fd = find_free(lowest);
    if (fd >= 0) {
        set_entry(ANCHOR_COUNT + (uint32_t)fd, description, close_on_exec);
    }
    tables_unlock();
    return fd;
}

long descriptor_install_pair(struct description *first, struct description *second,
                             bool close_on_exec, guest_ptr numbers) {
    tables_lock();
    int fds[2] = {(int)find_free(0), -EMFILE};
    if (fds[0] >= 0) {
        fds[1] = (int)find_free((uint32_t)fds[0] + 1);
    }
    long result = fds[1] < 0 ? -EMFILE : copy_out(numbers, fds, sizeof fds);
    if (result == 0) {
        set_entry(ANCHOR_COUNT + (uint32_t)fds[0], first, close_on_exec);
        set_entry(ANCHOR_COUNT + (uint32_t)fds[1], second, close_on_exec);
    }
    tables_unlock();
    return result;
}

/* Returns whether the entry named anything. */
static bool replace(uint32_t table_index, struct description *description, bool close_on_exec) {
    if (table_index >= ANCHOR_COUNT) {
        range_locks_before_close((int)(table_index - ANCHOR_COUNT));
    }
    tables_lock();
    bool was_open = atomic_load(&current_process()->table->entries[table_index]) != 0;
    set_entry(table_index, description, close_on_exec);
    tables_unlock();
    return was_open;
}

void descriptor_replace(uint32_t table_index, struct description *description, bool close_on_exec) {
    replace(table_index, description, close_on_exec);
}

long descriptor_close(int fd) {
    bool in_table = (unsigned)fd < atomic_load(&current_process()->table->extent);
    return in_table && replace(ANCHOR_COUNT + (uint32_t)fd, NULL, false) ? 0 : -EBADF;
}

void descriptors_close_on_exec(void) {
    struct descriptor_table *table = current_process()->table;
    for (uint32_t fd = 0; fd < atomic_load(&table->extent); fd++) {
        if (atomic_load(&table->entries[ANCHOR_COUNT + fd]) & ENTRY_CLOSE_ON_EXEC) {
            descriptor_close((int)fd);
        }
    }
}

void descriptors_copy(uint32_t from_slot, uint32_t to_slot) {
    struct descriptor_table *from = descriptor_table_of(from_slot);
    struct descriptor_table *to = descriptor_table_at(to_slot);
    uint32_t extent = atomic_load(&from->extent);
    atomic_store(&to->extent, extent);
    for (uint32_t i = 0; i < ANCHOR_COUNT + extent; i++) {
        uint32_t entry = atomic_load(&from->entries[i]);
        if (entry) {
            description_at(entry)->references++;
            atomic_store_explicit(&to->entries[i], entry, memory_order_relaxed);
        }
    }
}

void descriptors_close_all(uint32_t slot) {
    struct descriptor_table *table = descriptor_table_at(slot);
    for (uint32_t i = 0; i < ANCHOR_COUNT + atomic_load(&table->extent); i++) {
        uint32_t entry = atomic_load(&table->entries[i]);
        if (entry) {
            atomic_store(&table->entries[i], 0);
            description_unreference(description_at(entry));
        }
    }
    atomic_store(&table->extent, 0);
}
