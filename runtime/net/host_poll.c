#include "net/host_poll.h"

#include "net/host_epoll.h"
#include "net/switched.h"
#include "trace/trace.h"

#include <sys/epoll.h>
#include <sys/mman.h>

enum {
    MAX_ENTRIES = MAX_DESCRIPTORS,
    /* For what cannot be watched, when the host is out of descriptors or memory. */
    LOOK_AGAIN_NANOS = 5 * 1000 * 1000,
};

long host_poll_now(struct pollfd *entries, uint32_t count) {
    long result = host(SYS_ppoll, entries, count, &(struct timespec){0});
    return result > 0 || result == -EINTR ? 0 : result;
}

long host_poll(struct pollfd *entries, uint32_t count, int64_t deadline) {
    for (;;) {
        bool is_timed = deadline != NO_DEADLINE;
        struct timespec left = timespec_from(is_timed ? time_until(deadline) : 0);
        if (!is_timed || left.tv_sec || left.tv_nsec) {
            trace_before_waiting();
        }
        long result = host_interruptible(SYS_ppoll, entries, count, is_timed ? &left : NULL);
        if (result == 0) {
            return -ETIMEDOUT;
        }
        if (!was_interrupted(result)) {
            return result > 0 ? 0 : result;
        }
        if (current_thread()->pending) {
            return -EINTR;
        }
    }
}

static struct host_wait *own_wait(void) {
    return &current_thread()->host_wait;
}

void host_wait_begin(void) {
    struct host_wait *wait = own_wait();
    wait->count = 0;
    wait->next_answer = 0;
    wait->has_answers = false;
    wait->is_incomplete = false;
}

static bool add_entry(struct host_wait *wait, int fd, uint32_t events) {
    if (!wait->entries) {
        long address =
            host(SYS_mmap, 0, (MAX_ENTRIES + 1) * sizeof *wait->entries, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        wait->entries = is_error(address) ? NULL : (struct pollfd *)address;
    }
    if (!wait->entries || fd <= 0 || wait->count == MAX_ENTRIES) {
        wait->is_incomplete = true;
        return false;
    }
    wait->entries[wait->count++] = (struct pollfd){fd, (short)events, 0};
    return true;
}

static const struct pollfd *find_answer(struct host_wait *wait, int fd, uint32_t events) {
    for (uint32_t i = wait->next_answer; i < wait->count; i++) {
        const struct pollfd *entry = &wait->entries[i];
        if (entry->fd == fd && entry->events == (short)events) {
            wait->next_answer = i + 1;
            return entry->revents & POLLNVAL ? NULL : entry;
        }
    }
    return NULL;
}

uint32_t host_wait_socket(const struct description *description, uint32_t wanted) {
    struct host_wait *wait = own_wait();
    switched_take(description);
    int fd = switched_cached(description->endpoint);
    uint32_t events = wanted & (HOST_EVENTS | POLLRDNORM | POLLWRNORM);
    if (!wait->has_answers && add_entry(wait, fd, events)) {
        return 0;
    }
    const struct pollfd *answer = wait->has_answers ? find_answer(wait, fd, events) : NULL;
    return answer ? (uint16_t)answer->revents : switched_poll(description);
}

void host_wait_set(const struct description *set) {
    if (set->host_additions) {
        add_entry(own_wait(), host_epoll_descriptor(set), POLLIN);
    }
}

bool host_wait_is_needed(void) {
    return own_wait()->count > 0 || own_wait()->is_incomplete;
}

static void silence(int ear) {
    struct epoll_event edge;
    host(SYS_epoll_wait, ear, &edge, 1, 0);
}

static void close_ear(struct host_wait *wait) {
    if (wait->ear) {
        host(SYS_close, wait->ear);
        wait->ear = 0;
    }
}

/* The ear outlives its thread, and the next one in the block may have another bell. */
static bool listen_to(struct host_wait *wait, uint32_t bell) {
    if (current_process()->borrows_memory) {
        return false;
    }
    if (wait->ear && wait->bell == bell) {
        return true;
    }
    lock_acquire(&memory_lock);
    close_ear(wait);
    long ear = host(SYS_epoll_create1, EPOLL_CLOEXEC);
    wait->ear = ear > 0 ? (int)ear : 0;
    wait->bell = bell;
    struct epoll_event edges = {.events = EPOLLIN | EPOLLET};
    if (wait->ear && host(SYS_epoll_ctl, ear, EPOLL_CTL_ADD, FIRST_BELL_FD + bell, &edges) < 0) {
        close_ear(wait);
    }
    lock_release(&memory_lock);
    return wait->ear != 0;
}

/* A death between the two steps leaves the count too high, which only rings the bell in vain. */
void host_wait_forget_sleeper(uint32_t slot) {
    if (atomic_exchange(&thread_record_at(slot)->sleeps_in_host, false)) {
        atomic_fetch_sub(&shared->buckets[wait_bucket_of(slot)].host_sleepers, 1);
    }
}

/* A waker changes the word and then reads the count; this does the same in reverse. */
static long sleep_in_host(struct host_wait *own, struct wait wait, int64_t deadline) {
    struct wait_bucket *bucket = &shared->buckets[wait_bucket_of(current_thread()->slot)];
    struct pollfd *ear = &own->entries[own->count];
    *ear = (struct pollfd){own->ear, POLLIN, 0};
    atomic_fetch_add(&bucket->host_sleepers, 1);
    current_thread()->record->sleeps_in_host = true;
    bool is_raised = (atomic_load(&bucket->word) & ~1U) != wait.count;
    long result = is_raised ? 0 : host_poll(own->entries, own->count + 1, deadline);
    host_wait_forget_sleeper(current_thread()->slot);
    if (ear->revents) {
        silence(own->ear);
    }
    own->has_answers = !is_raised && (result == 0 || result == -ETIMEDOUT);
    return result;
}

long host_wait_sleep(struct wait wait, int64_t deadline) {
    struct host_wait *own = own_wait();
    if (!host_wait_is_needed()) {
        return wait_sleep(wait, deadline);
    }
    long result = 0;
    if (deadline != 0) {
        bool hears =
            own->count > 0 && listen_to(own, wait_bucket_of(current_thread()->slot) % BELL_COUNT);
        int64_t until =
            hears && !own->is_incomplete
                ? deadline
                : (int64_t)smaller((size_t)deadline, (size_t)deadline_after(LOOK_AGAIN_NANOS));
        result = hears ? sleep_in_host(own, wait, until) : wait_sleep(wait, until);
    }
    if (!own->has_answers) {
        own->count =
            own->count > 0 && host_poll_now(own->entries, own->count) == 0 ? own->count : 0;
        own->has_answers = true;
    }
    if (result == -EINTR) {
        return result;
    }
    return deadline != NO_DEADLINE && time_until(deadline) == 0 ? -ETIMEDOUT : 0;
}

void host_wait_after_fork(void) {
    for (struct thread *thread = &first_thread_block.thread; thread; thread = thread->next) {
        close_ear(&thread->host_wait);
    }
}
