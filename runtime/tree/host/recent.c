#include "tree/host/recent.h"

#include "ipc/cpu.h"
#include "tree/host/messages.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum {
    LIFETIME_TICKS = 500 * 1000
};

/* Fork keeps this with the mappings, and exec drops both. */
static bool shares_memory;

void recent_note_shared_memory(void) {
    shares_memory = true;
}

uint32_t recent_expect(void) {
    struct process *process = current_process();
    atomic_store(&process->has_recent_reply, true); /* From here on, other threads count news. */
    return atomic_load(&process->news);
}

static void note(uint32_t expected, const struct description *subject, size_t path_length) {
    struct thread *thread = current_thread();
    struct recent_reply *recent = &thread->recent;
    recent->arrived = cpu_ticks();
    recent->buffer_use = thread->buffer_uses;
    recent->news = expected;
    recent->description = subject ? index_of(subject) : 0;
    recent->generation = subject ? subject->generation : 0;
    recent->path_length = (uint32_t)path_length;
    recent->serves_call = true;
}

void recent_note_open(uint32_t expected, const struct description *description) {
    note(expected, description, 0);
}

void recent_note_status(uint32_t expected, const struct walk *walk) {
    struct recent_reply *recent = &current_thread()->recent;
    if (walk->length > 0 && walk->length <= sizeof recent->path) {
        memcpy(recent->path, walk->path, walk->length);
        note(expected, walk->start, walk->length);
    }
}

static bool is_about(const struct description *subject, size_t path_length) {
    const struct thread *thread = current_thread();
    const struct recent_reply *recent = &thread->recent;
    return recent->buffer_use == thread->buffer_uses && recent->path_length == path_length &&
           recent->description == (subject ? index_of(subject) : 0) &&
           recent->generation == (subject ? subject->generation : 0) && !shares_memory &&
           recent->news == atomic_load(&thread->process->news) &&
           cpu_ticks() - recent->arrived < LIFETIME_TICKS;
}

bool recent_serves_open_file(const struct description *description) {
    return current_thread()->recent.serves_call = is_about(description, 0);
}

bool recent_find_status(const struct walk *walk, struct file_status *status) {
    struct recent_reply *recent = &current_thread()->recent;
    if (walk->length == 0 || !is_about(walk->start, walk->length) ||
        memcmp(recent->path, walk->path, walk->length) != 0) {
        return false;
    }
    *status = last_reply()->status;
    bool is_plain = S_ISDIR(status->mode) || (!walk->trailing_slash && !S_ISLNK(status->mode));
    return recent->serves_call = is_plain;
}

/* Beside those that the reply has served, the calls that come between an open and the first read.
 */
static bool brings_no_news(const struct thread *thread) {
    switch (thread->syscall) {
    case SYS_access:
    case SYS_fstat:
    case SYS_lstat:
    case SYS_newfstatat:
    case SYS_open:
    case SYS_openat:
    case SYS_pread64:
    case SYS_read:
    case SYS_stat:
    case SYS_statx:
        return thread->recent.serves_call;
    case SYS_brk:
    case SYS_close:
    case SYS_fadvise64:
    case SYS_getpid:
    case SYS_munmap:
        return true;
    case SYS_fcntl:
        return thread->registers.rsi <= F_SETFL;
    case SYS_ioctl:
        return thread->registers.rsi == TCGETS && thread->registers.rax == (uint64_t)-ENOTTY;
    case SYS_lseek:
        return thread->registers.rdx <= SEEK_CUR || thread->recent.serves_call;
    default:
        return false;
    }
}

void recent_end_call(struct thread *thread) {
    if (!brings_no_news(thread)) {
        atomic_store(&thread->process->has_recent_reply, false);
        atomic_fetch_add(&thread->process->news, 1);
    }
    thread->recent.serves_call = false;
}
