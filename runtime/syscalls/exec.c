/* exec checks the program, and then replaces the process with a fresh runtime, which loads it. */
#include "process/image.h"
#include "process/slots.h"
#include "requests.h"
#include "signals/signals.h"
#include "text.h"
#include "trace/trace.h"
#include "tree/host/cache.h"

#include <sys/mman.h>

static long count_arguments(guest_ptr arguments) {
    long count = 0;
    for (guest_ptr argument = arguments; argument; count += argument != 0) {
        if (copy_in(&argument, arguments + (size_t)count * sizeof argument, sizeof argument) < 0) {
            return -EFAULT;
        }
    }
    return count;
}

/* Until the next runtime has its handler, a nudge would kill the process. */
static long replace_runtime(guest_ptr arguments, guest_ptr environment) {
    struct thread *thread = current_thread();
    struct process_record *record = thread->process->record;
    record->executing_thread = thread->slot;
    record->ignored_signals = signals_ignored();
    record->blocked_signals = thread->mask;
    trace_before_waiting();
    long error = signals_block_all();
    if (error < 0) {
        return error;
    }
    bitset_add(&tables()->executing, thread->process->slot);
    error = host(SYS_execveat, RUNTIME_FD, "", arguments, environment, AT_EMPTY_PATH);
    bitset_remove(&tables()->executing, thread->process->slot);
    signals_unblock_all();
    return error;
}

static long run_script(const struct script_prefix *prefix, guest_ptr arguments,
                       guest_ptr environment) {
    long count = count_arguments(arguments);
    if (count < 0) {
        return count;
    }
    size_t kept = count > 0 ? (size_t)count - 1 : 0;
    size_t size = (prefix->count + kept + 1) * sizeof(char *);
    /* A mapping would stay behind in the parent of a vfork, so it is only for the largest. */
    long place = size <= REQUEST_BUFFER_SIZE ? (long)request_buffer()
                                             : host(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is_error(place)) {
        return place;
    }
    const char **combined = memcpy((void *)place, prefix->words, prefix->count * sizeof *combined);
    combined[prefix->count + kept] = NULL;
    long result =
        copy_in(combined + prefix->count, arguments + sizeof *combined, kept * sizeof *combined);
    result = result < 0 ? result : replace_runtime((guest_ptr)combined, environment);
    if (size > REQUEST_BUFFER_SIZE) {
        host(SYS_munmap, place, size);
    }
    return result;
}

long exec_prepared(const struct script_prefix *prefix, guest_ptr arguments, guest_ptr environment) {
    return prefix->count ? run_script(prefix, arguments, environment)
                         : replace_runtime(arguments, environment);
}

/* Holds nothing when it returns, because a successful exec would never release it. */
static long prepare(int directory_fd, guest_ptr text, int flags, struct text *name,
                    struct script_prefix *prefix) {
    DECLARE_PATH(path);
    long result = path_take(&path, directory_fd, text, flags);
    if (result < 0) {
        return result;
    }
    bool by_descriptor = path.base && directory_fd != AT_FDCWD;
    if (by_descriptor) {
        text_add(name, "/dev/fd/");
        text_add_number(name, (uint64_t)directory_fd, 10);
        text_add(name, path.length ? "/" : "");
    }
    text_add(name, path.text);
    result =
        image_prepare(&path, flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0, name->bytes, prefix);
    bool script_would_vanish =
        result == 0 && prefix->count > 0 && by_descriptor &&
        current_process()->table->entries[ANCHOR_COUNT + directory_fd] & ENTRY_CLOSE_ON_EXEC;
    return script_would_vanish ? -ENOENT : result;
}

static bool shares_descriptors(void) {
    if (!current_process()->table_owner->has_lent_table) {
        return false;
    }
    processes_reap();
    tables_lock();
    bool is_shared = is_table_shared(current_process()->slot);
    tables_unlock();
    return is_shared;
}

long sys_execveat(int directory_fd, guest_ptr text, guest_ptr arguments, guest_ptr environment,
                  int flags) {
    if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) {
        return -EINVAL;
    }
    if (shares_descriptors()) {
        return unsupported("a descriptor table that CLONE_FILES shares", -EINVAL);
    }
    char name_bytes[PATH_MAX + 32];
    struct text name = text_in(name_bytes, sizeof name_bytes);
    struct script_prefix prefix;
    cache_before_exec();
    lock_acquire(&current_process()->exec_lock);
    long result = prepare(directory_fd, text, flags, &name, &prefix);
    if (result == 0) {
        result = exec_prepared(&prefix, arguments, environment);
    }
    descriptor_replace(ANCHOR_NEXT_PROGRAM, NULL, false);
    descriptor_replace(ANCHOR_NEXT_INTERPRETER, NULL, false);
    lock_release(&current_process()->exec_lock);
    return result;
}

long sys_execve(guest_ptr text, guest_ptr arguments, guest_ptr environment) {
    return sys_execveat(AT_FDCWD, text, arguments, environment, 0);
}
