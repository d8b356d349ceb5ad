#include "files/direct.h"

#include "files/hot_reads.h"
#include "files/kept.h"
#include "stubs.h"

struct direct_entry direct_entries[MAX_DESCRIPTIONS];

void direct_adopt(const struct description *description, int fd) {
    struct direct_entry *entry = &direct_entries[index_of(description)];
    /* A fork can leave one behind that only another thread of the parent was using. */
    int stale = atomic_exchange(&entry->fd, 0);
    if (stale) {
        host(SYS_close, stale);
    }
    hot_reads_unmap(entry);
    entry->generation = description->generation;
    atomic_store(&entry->fd, fd);
}

/* The lock keeps fork from copying the kernel's table and this one at different moments. */

int direct_open(struct description *description) {
    if (description->kept) {
        return kept_descriptor(description);
    }
    int cached = direct_cached(description);
    if (cached || !description->direct || current_process()->borrows_memory) {
        return cached;
    }
    lock_acquire(&memory_lock);
    long fd = direct_cached(description);
    if (!fd) {
        do {
            fd = fs_hand_in(handle_of(description), false);
        } while (fd == -EAGAIN);
    }
    if (fd > 0 && fd != direct_cached(description)) {
        direct_adopt(description, (int)fd);
    }
    lock_release(&memory_lock);
    if (fd < 0 && fd != -EMFILE) {
        description->direct = false;
    }
    return fd > 0 ? (int)fd : 0;
}

void direct_close(const struct description *description) {
    lock_acquire(&memory_lock);
    struct direct_entry *entry = &direct_entries[index_of(description)];
    hot_reads_unmap(entry);
    host(SYS_close, atomic_exchange(&entry->fd, 0));
    lock_release(&memory_lock);
}
