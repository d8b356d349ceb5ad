#include "files/leases.h"

#include "files/asynchronous.h"
#include "files/transfer.h"
#include "process/credentials.h"
#include "wait.h"

#include <sys/stat.h>

enum {
    BREAK_SECONDS = 45, /* Linux's default for lease-break-time */
    LOOK_NANOS = 2 * 1000 * 1000,
};

/* A lease ends with its description. Everything here needs the tables' lock. */
static bool is_held(const struct lease *lease) {
    const struct description *holder = description_at(lease->description);
    return lease->description && holder->kind == KIND_FILE &&
           holder->generation == lease->generation &&
           holder->references > (holder->is_pinned ? 1 : 0);
}

static bool is_breaking(const struct lease *lease) {
    return lease->target != lease->type;
}

static bool is_on(const struct lease *lease, struct file_identity file) {
    return is_held(lease) && lease->file.device == file.device && lease->file.inode == file.inode;
}

/* Takes away what has not been given up in time, and forgets what has ended. */
static void settle(void) {
    uint32_t extent = 0;
    for (uint32_t i = 0; i < tables()->lease_extent; i++) {
        struct lease *lease = &tables()->leases[i];
        if (is_breaking(lease) && time_until(lease->deadline) == 0) {
            lease->type = lease->target;
        }
        if (!is_held(lease) || lease->type == F_UNLCK) {
            lease->description = 0;
        } else {
            extent = i + 1;
        }
    }
    atomic_store(&tables()->lease_extent, extent);
}

/* With 0, it finds a free entry. */
static struct lease *find(uint32_t description) {
    for (uint32_t i = 0; i < MAX_LEASES; i++) {
        if (tables()->leases[i].description == description) {
            return &tables()->leases[i];
        }
    }
    return NULL;
}

static bool are_same_file(const struct description *first, const struct description *second) {
    if (first->node || second->node) {
        return first->node == second->node;
    }
    struct file_identity one = file_identity_of(&open_file_of(first)->status);
    struct file_identity other = file_identity_of(&open_file_of(second)->status);
    return one.device == other.device && one.inode == other.inode;
}

static bool prevents(const struct description *other, const struct description *file, int type) {
    return other->kind == KIND_FILE && are_same_file(other, file) &&
           (type == F_WRLCK ? other != file : is_writable(other));
}

/* The runtime has descriptions of its own, so only those count that a descriptor names. */
static bool is_open_in_conflict(const struct description *file, int type) {
    for (uint32_t slot = 1; slot < tables()->process_pool.extent; slot++) {
        const struct descriptor_table *table = descriptor_table_at(slot);
        for (uint32_t fd = 0; process_status(slot).state != PROCESS_FREE && fd < table->extent;
             fd++) {
            if (prevents(description_at(table->entries[ANCHOR_COUNT + fd]), file, type)) {
                return true;
            }
        }
    }
    return false;
}

/* An open that has found no lease holds its description until it has a descriptor. */
static bool is_being_opened_in_conflict(const struct description *file, int type) {
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        const struct thread_record *thread = thread_record_at(slot);
        for (int i = 0; thread->ticket && i < MAX_HOLDS; i++) {
            if (prevents(description_at(thread->holds[i]), file, type)) {
                return true;
            }
        }
    }
    return false;
}

static bool is_awaited_by_writer(struct file_identity file, const struct lease *own) {
    for (uint32_t i = 0; i < tables()->lease_extent; i++) {
        const struct lease *lease = &tables()->leases[i];
        if (lease != own && is_on(lease, file) && lease->target == F_UNLCK) {
            return true;
        }
    }
    return false;
}

static long take(struct description *file, struct file_identity identity, int fd, int type) {
    struct lease *lease = find(index_of(file));
    if (is_open_in_conflict(file, type) || is_being_opened_in_conflict(file, type) ||
        is_awaited_by_writer(identity, lease) ||
        (lease && is_breaking(lease) && type != lease->target)) {
        return -EAGAIN;
    }
    lease = lease ? lease : find(0);
    if (!lease) {
        return -ENOLCK;
    }
    uint32_t index = (uint32_t)(lease - tables()->leases);
    if (index >= tables()->lease_extent) {
        atomic_store(&tables()->lease_extent, index + 1);
    }
    *lease = (struct lease){index_of(file), file->generation, identity,
                            .fd = fd,       .type = type,     .target = type};
    asynchronous_own_by_default(file);
    return 0;
}

static long give_up(struct description *file) {
    struct lease *lease = find(index_of(file));
    if (!lease) {
        return -EAGAIN;
    }
    lease->description = 0;
    file->owner = 0;
    file->owner_signal = 0;
    return 0;
}

long lease_set(struct description *file, int fd, int type) {
    struct file_status status;
    long result = file->kind == KIND_FILE ? file_status(file, &status) : -EINVAL;
    if (result < 0) {
        return result;
    }
    if (status.uid != current_credentials()->user.file && !is_superuser()) {
        return -EACCES;
    }
    if (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK) {
        return -EINVAL;
    }
    tables_lock();
    settle();
    result = type == F_UNLCK ? give_up(file) : take(file, file_identity_of(&status), fd, type);
    tables_unlock();
    return result;
}

long lease_get(const struct description *file) {
    tables_lock();
    settle();
    const struct lease *lease = find(index_of(file));
    long type = lease ? lease->target : F_UNLCK;
    tables_unlock();
    return type;
}

/* Returns whether any lease is still in the way. */
static bool ask_holders(struct file_identity file, int target) {
    bool any = false;
    tables_lock();
    settle();
    for (uint32_t i = 0; i < tables()->lease_extent; i++) {
        struct lease *lease = &tables()->leases[i];
        if (!is_on(lease, file) || lease->type == target) {
            continue;
        }
        any = true;
        if (lease->target != target && lease->target != F_UNLCK) {
            lease->deadline = deadline_after(BREAK_SECONDS * NANOS_PER_SECOND);
            lease->target = target;
            asynchronous_tell_owner(description_at(lease->description), lease->fd, POLL_MSG);
        }
    }
    tables_unlock();
    return any;
}

long leases_break(const struct file_status *status, int flags) {
    bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    while (S_ISREG(status->mode) &&
           ask_holders(file_identity_of(status), writes ? F_UNLCK : F_RDLCK)) {
        if (flags & O_NONBLOCK) {
            return -EWOULDBLOCK;
        }
        if (sleep_until(CLOCK_MONOTONIC, deadline_after(LOOK_NANOS)) == -EINTR) {
            return -ERESTARTSYS;
        }
    }
    return 0;
}
