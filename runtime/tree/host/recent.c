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

bool recent_can_serve(void) {
    return !shares_memory;
}

uint32_t recent_expect(void) {
    struct process *process = current_process();
    atomic_store(&process->has_recent_reply, true); /* From here on, other threads count news. */
    return atomic_load(&process->news);
}

static struct description_reference reference_to(const struct description *description) {
    return description
               ? (struct description_reference){index_of(description), description->generation}
               : (struct description_reference){0};
}

static bool refers_to(struct description_reference reference,
                      const struct description *description) {
    struct description_reference other = reference_to(description);
    return reference.index == other.index && reference.generation == other.generation;
}

/* The reply is news to the other threads. If one of them has had news meanwhile, it serves no call.
 */
static void note(uint32_t expected, const struct description *opened,
                 const struct file_status *status) {
    struct thread *thread = current_thread();
    struct recent_reply *recent = &thread->recent;
    atomic_fetch_add(&thread->process->news, 1);
    recent->arrived = cpu_ticks();
    recent->buffer_use = thread->buffer_uses;
    recent->news = expected + 1;
    recent->opened = reference_to(opened);
    recent->path_length = 0;
    recent->status = *status;
    recent->serves_call = true;
}

void recent_note_open(uint32_t expected, const struct description *description) {
    note(expected, description, &open_file_of(description)->status);
}

void recent_note_opened_path(const struct walk *walk) {
    struct recent_reply *recent = &current_thread()->recent;
    if (walk->length <= sizeof recent->path) {
        memcpy(recent->path, walk->path, walk->length);
        recent->path_length = (uint32_t)walk->length;
        recent->start = reference_to(walk->start);
    }
}

void recent_note_status(uint32_t expected, const struct walk *walk) {
    note(expected, NULL, &last_reply()->status);
    recent_note_opened_path(walk);
}

static bool still_serves(void) {
    const struct thread *thread = current_thread();
    const struct recent_reply *recent = &thread->recent;
    return recent->buffer_use == thread->buffer_uses && !shares_memory &&
           recent->news == atomic_load(&thread->process->news) &&
           cpu_ticks() - recent->arrived < LIFETIME_TICKS;
}

bool recent_serves_open_file(const struct description *description) {
    struct recent_reply *recent = &current_thread()->recent;
    return recent->serves_call = refers_to(recent->opened, description) && still_serves();
}

bool recent_find_status(const struct walk *walk, struct file_status *status) {
    struct recent_reply *recent = &current_thread()->recent;
    if (walk->length == 0 || recent->path_length != walk->length ||
        !refers_to(recent->start, walk->start) || !still_serves() ||
        memcmp(recent->path, walk->path, walk->length) != 0) {
        return false;
    }
    *status = recent->status;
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
