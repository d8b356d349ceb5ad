#include "files/direct.h"

#include "files/hot_reads.h"
#include "stubs.h"
#include "tree/host/kept.h"
#include "tree/mounts.h"

struct direct_entry direct_entries[MAX_DESCRIPTIONS] RARELY_USED;

static void direct_adopt(const struct description *description, int fd) {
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
        fd = request_descriptor(handle_of(description), false);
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

int direct_short_cut(const struct description *description) {
    bool may = description->kind == KIND_FILE && !description->node &&
               mount_of(description)->has_short_cuts;
    return may ? direct_cached(description) : 0;
}

void direct_close(const struct description *description) {
    if (!direct_is_open(description)) {
        return;
    }
    lock_acquire(&memory_lock);
    struct direct_entry *entry = &direct_entries[index_of(description)];
    hot_reads_unmap(entry);
    long result = host(SYS_close, atomic_exchange(&entry->fd, 0));
    if (result < 0 && result != -EINTR) {
        current_thread()->close_error = (int)result;
    }
    lock_release(&memory_lock);
}
