#include "tree/host/kept.h"

#include "process/prefetch.h"
#include "stubs.h"

enum {
    WAYS = 4,
    SHARE_OF_DESCRIPTORS = 8,
    /* A kept file that is deleted goes on taking space, so only programs and libraries may be
     * larger. */
    LARGEST_FILE = 16 * 1024 * 1024,
    DESCRIPTOR_BITS = 16, /* beneath the slot's generation, in a process's record */
};

static long open_again(uint32_t handle, const struct description *description) {
    request_buffer()[0] = '\0';
    return fs_open(handle, O_RDONLY, 0, index_of(description), 0);
}

/* Slot 0 stands for none. */
static uint32_t slot_for(uint64_t key, uint32_t way) {
    size_t count = shared->boot.limits[RLIMIT_NOFILE].rlim_max / SHARE_OF_DESCRIPTORS;
    return 1 + (uint32_t)((key + way) % smaller(count + 1, MAX_KEPT_FILES - 1));
}

static bool is_as_kept(const struct kept_file *kept, uint64_t key, const struct file_status *now) {
    if (!kept->holder || kept->key != key || kept->revision != atomic_load(&shared->revision)) {
        return false;
    }
    const struct file_status *then = &open_file_of(description_at(kept->holder))->status;
    return same_file(file_identity_of(then), file_identity_of(now)) && then->mode == now->mode &&
           then->uid == now->uid && then->gid == now->gid;
}

/* With the lock held, as for the next three. */
static uint32_t find_slot(uint64_t key, const struct file_status *status) {
    for (uint32_t way = 0; way < WAYS; way++) {
        if (is_as_kept(&tables()->kept[slot_for(key, way)], key, status)) {
            return slot_for(key, way);
        }
    }
    return 0;
}

/* An earlier file of the same name goes first. Others each get a second chance if they were used.
 */
static uint32_t find_room(uint64_t key) {
    uint32_t best = 0;
    for (uint32_t way = 0; way < WAYS; way++) {
        struct kept_file *kept = &tables()->kept[slot_for(key, way)];
        if (kept->holder && description_at(kept->holder)->references > 1) {
            continue;
        }
        if (!kept->holder || kept->key == key) {
            return slot_for(key, way);
        }
        best = best || kept->was_used ? best : slot_for(key, way);
        kept->was_used = false;
    }
    return best;
}

static void attach(struct description *description, uint32_t slot) {
    struct kept_file *kept = &tables()->kept[slot];
    description_at(kept->holder)->references++;
    description->lender = kept->holder;
    description->kept = (uint16_t)slot;
    kept->may_run |= open_file_of(description)->may_run;
    kept->was_used = true;
}

static void fill_slot(uint32_t slot, struct description *holder, const struct open_file *file) {
    struct kept_file *kept = &tables()->kept[slot];
    if (kept->holder) {
        struct description *earlier = description_at(kept->holder);
        kept->holder = 0;
        description_unpin(earlier);
    }
    *open_file_of(holder) = *file;
    *kept = (struct kept_file){.key = file->key,
                               .generation = (uint16_t)(kept->generation + 1),
                               .revision = atomic_load(&shared->revision)};
    description_pin(holder);
    kept->holder = (uint16_t)index_of(holder);
}

/* With several users, what one of them was allowed must hold for all. */
static bool is_for_all(mode_t mode, mode_t access) {
    mode_t everyone = access << 6 | access << 3 | access;
    return !identities_vary(&shared->boot.identities) || (mode & everyone) == everyone;
}

static bool qualifies(const struct description *description) {
    const struct open_file *file = open_file_of(description);
    return description->mount && file->key && !description->kept && description->direct &&
           is_for_all(file->status.mode, S_IROTH) &&
           (description->is_fixed || file->status.size <= LARGEST_FILE);
}

/* Returns whether there is no more to do. */
static bool join_slot(struct description *description) {
    const struct open_file *file = open_file_of(description);
    tables_lock();
    uint32_t slot = description->kept ? 0 : find_slot(file->key, &file->status);
    if (slot) {
        attach(description, slot);
    }
    bool is_done = description->kept || !find_room(file->key);
    tables_unlock();
    return is_done;
}

void kept_consider(struct description *description) {
    if (!qualifies(description) || join_slot(description)) {
        return;
    }
    AUTO_RELEASE struct description *holder = description_create(KIND_FILE, O_RDONLY);
    if (!holder || open_again(index_of(description), holder) < 0) {
        return;
    }
    const struct open_file *file = open_file_of(description);
    tables_lock();
    uint32_t slot = find_slot(file->key, &file->status) ? 0 : find_room(file->key);
    if (slot && !description->kept) {
        fill_slot(slot, holder, file);
        attach(description, slot);
    }
    tables_unlock();
}

struct description *kept_open(uint64_t key, const struct file_status *status, int flags) {
    tables_lock();
    uint32_t slot = find_slot(key, status);
    bool is_allowed = slot && (!(flags & OPEN_FOR_EXECUTION) ||
                               (tables()->kept[slot].may_run && is_for_all(status->mode, S_IXOTH)));
    struct description *description =
        is_allowed ? description_create(KIND_FILE, kept_flags(flags)) : NULL;
    if (description) {
        struct open_file *file = open_file_of(description);
        *file = *open_file_of(description_at(tables()->kept[slot].holder));
        file->status = *status;
        description->direct = description->borrows = true;
        attach(description, slot);
    }
    tables_unlock();
    return description;
}

long kept_stop_borrowing(struct description *description) {
    lock_acquire(&description->offset_lock);
    long result = description->borrows ? open_again(handle_of(description), description) : 0;
    if (result == 0) {
        description->borrows = false;
    }
    lock_release(&description->offset_lock);
    return result;
}

/* No thread can be using the descriptor of an earlier file, since nothing borrowed that at its end.
 */
static int descriptor_of_slot(uint32_t slot, bool is_for_parent_too) {
    _Atomic uint32_t *own = &current_process()->record->kept_descriptors[slot];
    uint32_t generation = tables()->kept[slot].generation;
    uint32_t known = atomic_load(own);
    if (known && known >> DESCRIPTOR_BITS == generation) {
        return (uint16_t)known;
    }
    if (is_for_parent_too) {
        prefetch_ask_parent(slot);
    }
    long fd = request_descriptor(tables()->kept[slot].holder, true);
    if (fd <= 0) {
        return 0;
    }
    uint32_t fetched = generation << DESCRIPTOR_BITS | (uint32_t)fd;
    bool is_first = fd <= UINT16_MAX && atomic_compare_exchange_strong(own, &known, fetched);
    int spare = is_first ? (uint16_t)known : (int)fd;
    if (spare) {
        host(SYS_close, spare);
    }
    known = atomic_load(own);
    return known >> DESCRIPTOR_BITS == generation ? (uint16_t)known : 0;
}

/* A file that may change may also be deleted, and a parent would hold on to its space. */
int kept_descriptor(const struct description *description) {
    return descriptor_of_slot(description->kept, description->is_fixed);
}

void kept_prefetch(uint32_t slot) {
    tables_lock();
    AUTO_RELEASE struct description *holder = description_hold_index(tables()->kept[slot].holder);
    tables_unlock();
    if (holder) {
        descriptor_of_slot(slot, true);
    }
}
