/* A lock counts from the store of its kind, so a process may be killed anywhere. */
#include "files/own_locks.h"

#include "tree/private/journal.h"

/* In place of a device, for files that are known by a number of the runtime's. */
enum {
    BY_NODE = 1,
    BY_ENDPOINT,
    BY_STREAM,
};

static struct own_lock *first_lock(void) {
    return private_files()->locks;
}

static struct own_lock *end_of_locks(void) {
    return first_lock() + private_files()->lock_extent;
}

static struct file_identity identify(const struct description *file) {
    if (is_private(file)) {
        return (struct file_identity){UINT64_MAX - BY_NODE, file->node};
    }
    if (is_in_tree(file)) {
        return file_identity_of(&open_file_of(file)->status);
    }
    if (file->kind == KIND_STREAM) { /* Two of them are often one file. */
        return (struct file_identity){UINT64_MAX - BY_STREAM,
                                      shared->boot.streams[file->device].status.inode};
    }
    uint32_t endpoint = file->kind == KIND_PIPE ? file->endpoint & ~1U : file->endpoint;
    return (struct file_identity){UINT64_MAX - BY_ENDPOINT, end_inode(endpoint)};
}

static long describe(const struct description *file, enum own_lock_kind kind,
                     const struct flock *lock, struct own_lock *wanted) {
    int64_t start = lock->l_start;
    int64_t end = INT64_MAX;
    if (lock->l_type != F_RDLCK && lock->l_type != F_WRLCK && lock->l_type != F_UNLCK) {
        return -EINVAL;
    }
    if (start < 0 || (lock->l_len < 0 && start + lock->l_len < 0)) {
        return -EINVAL;
    }
    if (lock->l_len > 0 && __builtin_add_overflow(start, lock->l_len - 1, &end)) {
        return -EOVERFLOW;
    }
    *wanted = (struct own_lock){
        .file = identify(file),
        .start = lock->l_len < 0 ? start + lock->l_len : start,
        .end = lock->l_len < 0 ? start - 1 : end,
        .owner = kind == LOCK_OF_PROCESS ? (uint32_t)current_process()->pid : index_of(file),
        .kind = (uint8_t)kind,
        .is_exclusive = lock->l_type == F_WRLCK,
    };
    return 0;
}

static bool has_same_owner(const struct own_lock *held, const struct own_lock *wanted) {
    return held->kind == wanted->kind && held->owner == wanted->owner &&
           same_file(held->file, wanted->file);
}

static bool overlaps(const struct own_lock *held, const struct own_lock *wanted) {
    return held->start <= wanted->end && wanted->start <= held->end;
}

/* Of one owner's locks that are in the way, Linux names the first in the file. */
static const struct own_lock *find_conflict(const struct own_lock *wanted) {
    const struct own_lock *first = NULL;
    for (const struct own_lock *held = first_lock(); held < end_of_locks(); held++) {
        bool can_meet = held->kind != LOCK_IS_FREE &&
                        (held->kind == LOCK_OF_WHOLE_FILE) == (wanted->kind == LOCK_OF_WHOLE_FILE);
        if (can_meet && same_file(held->file, wanted->file) && !has_same_owner(held, wanted) &&
            overlaps(held, wanted) && (held->is_exclusive || wanted->is_exclusive) &&
            (!first || (has_same_owner(held, first) && held->start < first->start))) {
            first = held;
        }
    }
    return first;
}

static bool add(struct own_lock lock) {
    struct own_lock *place = first_lock();
    while (place < end_of_locks() && place->kind != LOCK_IS_FREE) {
        place++;
    }
    if (place == first_lock() + MAX_PRIVATE_LOCKS) {
        return false;
    }
    uint8_t kind = lock.kind;
    lock.kind = LOCK_IS_FREE;
    *place = lock;
    private_files()->lock_extent += place == end_of_locks() ? 1 : 0;
    atomic_signal_fence(memory_order_release);
    place->kind = kind;
    return true;
}

static void shrink_table(void) {
    while (private_files()->lock_extent > 0 && end_of_locks()[-1].kind == LOCK_IS_FREE) {
        private_files()->lock_extent--;
    }
}

/* Takes the range out of the owner's locks. */
static bool release_range(const struct own_lock *range) {
    for (struct own_lock *held = first_lock(); held < end_of_locks(); held++) {
        if (!has_same_owner(held, range) || !overlaps(held, range)) {
            continue;
        }
        struct own_lock after = *held;
        after.start = range->end == INT64_MAX ? INT64_MAX : range->end + 1;
        if (held->end > range->end && !add(after)) {
            return false;
        }
        if (held->start < range->start) {
            held->end = range->start - 1;
        } else {
            held->kind = LOCK_IS_FREE;
        }
    }
    return true;
}

/* Widens the range over the owner's locks of its type that it touches, which it then replaces. */
static void absorb_neighbours(struct own_lock *wanted) {
    for (const struct own_lock *held = first_lock(); held < end_of_locks(); held++) {
        if (has_same_owner(held, wanted) && held->is_exclusive == wanted->is_exclusive &&
            held->start - 1 <= wanted->end && wanted->start - 1 <= held->end) {
            wanted->start = held->start < wanted->start ? held->start : wanted->start;
            wanted->end = held->end > wanted->end ? held->end : wanted->end;
        }
    }
}

static long set(struct own_lock *wanted, bool unlocks) {
    if (unlocks || wanted->kind == LOCK_OF_WHOLE_FILE) { /* flock gives up the old lock first. */
        if (!release_range(wanted)) {
            return -ENOLCK;
        }
    }
    if (unlocks || find_conflict(wanted)) {
        return unlocks ? 0 : -EAGAIN;
    }
    absorb_neighbours(wanted);
    return release_range(wanted) && add(*wanted) ? 0 : -ENOLCK;
}

long own_locks_set(const struct description *file, enum own_lock_kind kind,
                   const struct flock *lock) {
    struct own_lock wanted;
    long result = describe(file, kind, lock, &wanted);
    if (result < 0) {
        return result;
    }
    tables_lock();
    current_process()->record->has_own_locks |= kind == LOCK_OF_PROCESS;
    result = set(&wanted, lock->l_type == F_UNLCK);
    shrink_table();
    tables_unlock();
    return result;
}

long own_locks_find(const struct description *file, enum own_lock_kind kind, struct flock *lock) {
    struct own_lock wanted;
    long result = describe(file, kind, lock, &wanted);
    if (result < 0) {
        return result;
    }
    tables_lock();
    const struct own_lock *held = find_conflict(&wanted);
    lock->l_type = F_UNLCK;
    if (held) {
        *lock = (struct flock){.l_type = held->is_exclusive ? F_WRLCK : F_RDLCK,
                               .l_start = held->start,
                               .l_len = held->end == INT64_MAX ? 0 : held->end - held->start + 1,
                               .l_pid = held->kind == LOCK_OF_PROCESS ? (pid_t)held->owner : -1};
    }
    tables_unlock();
    return 0;
}

bool own_locks_release_process(uint32_t pid, const struct description *file) {
    struct file_identity identity = file ? identify(file) : (struct file_identity){0};
    bool has_others = false;
    tables_lock();
    for (struct own_lock *held = first_lock(); held < end_of_locks(); held++) {
        if (held->kind != LOCK_OF_PROCESS || held->owner != pid) {
            continue;
        }
        if (file && !same_file(held->file, identity)) {
            has_others = true;
        } else {
            held->kind = LOCK_IS_FREE;
        }
    }
    shrink_table();
    tables_unlock();
    return has_others;
}

void own_locks_release_description(const struct description *description) {
    for (struct own_lock *held = first_lock(); held < end_of_locks(); held++) {
        if (held->kind >= LOCK_OF_DESCRIPTION && held->owner == index_of(description)) {
            held->kind = LOCK_IS_FREE;
        }
    }
    shrink_table();
}
