#include "files/host_locks.h"

#include "stubs.h"
#include "tree/mounts.h"

enum {
    MAX_KNOWN_FILES = 16
};

/* The files on which this process may have locks. A child finds another process's ID here. */
static struct {
    struct lock lock;
    int pid;
    bool is_complete; /* It is not after an exec that kept locks, or once it has overflowed. */
    struct known_file {
        struct file_identity identity;
        bool is_used;
        int owner_fd; /* or 0 */
    } files[MAX_KNOWN_FILES];
} known;

static void forget(struct known_file *file) {
    if (file->owner_fd > 0) {
        host(SYS_close, file->owner_fd);
    }
    *file = (struct known_file){0};
}

/* The child of a vfork would change its parent's table. */
static bool lock_known_files(void) {
    struct process *process = current_process();
    if (process->borrows_memory) {
        return false;
    }
    if (known.pid != process->pid) {
        lock_acquire(&memory_lock);
        if (known.pid != process->pid) {
            for (size_t i = 0; i < MAX_KNOWN_FILES; i++) {
                forget(&known.files[i]);
            }
            known.lock = (struct lock){0};
            known.is_complete = process->record->range_lock_uses == 0;
            known.pid = process->pid;
        }
        lock_release(&memory_lock);
    }
    lock_acquire(&known.lock);
    return true;
}

/* Files that are in no mount have no status here, so they all count as one that is never forgotten.
 */
static struct known_file *find_known(const struct description *file, bool adds) {
    struct file_identity identity = file_identity_of(&open_file_of(file)->status);
    struct known_file *unused = NULL;
    for (struct known_file *each = known.files; file->mount && each < known.files + MAX_KNOWN_FILES;
         each++) {
        if (each->is_used && same_file(each->identity, identity)) {
            return each;
        }
        unused = each->is_used ? unused : each;
    }
    if (adds && unused) {
        *unused = (struct known_file){.identity = identity, .is_used = true};
        return unused;
    }
    known.is_complete &= !adds;
    return NULL;
}

static long ask_fs(const struct description *file, bool by_process, int command, struct flock *lock,
                   bool wants_descriptor) {
    struct process *process = current_process();
    *(struct flock *)request_buffer() = *lock;
    /* Counted before, in case we are killed, and after, for host_locks_before_close. */
    process->record->range_lock_uses += by_process;
    if (wants_descriptor) {
        request_use_doorbell();
    }
    long result =
        fs_lock_range(handle_of(file), by_process ? process->pid : 0, command, wants_descriptor);
    process->record->range_lock_uses += by_process;
    *lock = *(const struct flock *)request_buffer();
    return result;
}

/* Gives -ENOTSUP if fs has to be asked, as it has to for the name of a lock's holder. */
static long use_owner(const struct description *file, int command, struct flock *lock) {
    struct known_file *entry = find_known(file, true);
    if (entry && !entry->owner_fd && mount_of(file)->has_short_cuts && is_readable(file) &&
        is_writable(file) && file->direct) {
        long fd = ask_fs(file, true, command, lock, true);
        entry->owner_fd = fd > 0 ? (int)fd : -1;
    }
    struct flock own = *lock;
    own.l_pid = 0;
    long result =
        entry && entry->owner_fd > 0 ? host(SYS_fcntl, entry->owner_fd, command, &own) : -ENOTSUP;
    if (result == 0 && command == F_OFD_GETLK) {
        lock->l_type = own.l_type == F_UNLCK ? F_UNLCK : lock->l_type;
        return own.l_type == F_UNLCK ? 0 : -ENOTSUP;
    }
    return result;
}

long host_locks_control(struct description *file, bool by_process, int command,
                        struct flock *lock) {
    if (!by_process || !lock_known_files()) {
        return ask_fs(file, by_process, command, lock, false);
    }
    long result = use_owner(file, command, lock);
    result = result == -ENOTSUP ? ask_fs(file, true, command, lock, false) : result;
    lock_release(&known.lock);
    return result;
}

static void release(const struct description *file) {
    struct process *process = current_process();
    uint32_t uses = atomic_load(&process->record->range_lock_uses);
    if (fs_release_ranges(handle_of(file), process->pid) == 0) {
        /* That was its last locked file, unless another thread has locked one meanwhile. */
        atomic_compare_exchange_strong(&process->record->range_lock_uses, &uses, 0);
    }
}

void host_locks_before_close(const struct description *file) {
    if (!lock_known_files()) {
        release(file);
        return;
    }
    struct known_file *entry = find_known(file, false);
    if (entry || !known.is_complete) {
        release(file);
    }
    if (entry) {
        forget(entry);
    }
    lock_release(&known.lock);
}

void host_locks_release_all(struct process_record *record, uint32_t pid) {
    if (atomic_load(&record->range_lock_uses)) {
        fs_release_ranges(0, pid);
        atomic_store(&record->range_lock_uses, 0);
    }
}
