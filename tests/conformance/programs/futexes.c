// Priority-inheriting futexes, and waits on several words.
#include "harness.h"

#include <linux/futex.h>

#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

enum {
    WORKERS = 4,
    TURNS = 5000,
    WORD_OF_32_BITS = 2,
};

struct word {
    uint64_t value;
    uint32_t *address;
    uint32_t flags;
    uint32_t reserved;
};

static pthread_mutex_t *mutex;
static long total;

static void *map_shared(void) {
    return mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void make_mutex(int robustness, int sharing) {
    pthread_mutexattr_t kind;
    mutex = map_shared();
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    pthread_mutexattr_setrobust(&kind, robustness);
    pthread_mutexattr_setpshared(&kind, sharing);
    SHOW(pthread_mutex_init(mutex, &kind));
}

static struct timespec soon(clockid_t clock) {
    const long nanos_per_second = 1000000000;
    struct timespec time;
    clock_gettime(clock, &time);
    time.tv_nsec += nanos_per_second / 50;
    return (struct timespec){time.tv_sec + time.tv_nsec / nanos_per_second,
                             time.tv_nsec % nanos_per_second};
}

static void *count_under_mutex(void *unused) {
    for (int turn = 0; turn < TURNS; turn++) {
        REQUIRE(pthread_mutex_lock(mutex) == 0);
        long seen = total;
        if (turn % 500 == 0) {
            sched_yield();
        }
        total = seen + 1;
        REQUIRE(pthread_mutex_unlock(mutex) == 0);
    }
    return unused;
}

CASE(an_inheriting_mutex_excludes) {
    pthread_t workers[WORKERS];
    make_mutex(PTHREAD_MUTEX_STALLED, PTHREAD_PROCESS_PRIVATE);
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = start_thread(count_under_mutex, NULL);
    }
    for (int i = 0; i < WORKERS; i++) {
        join_thread(workers[i]);
    }
    SHOW(total);
}

static void *fail_to_lock(void *unused) {
    struct timespec deadline = soon(CLOCK_REALTIME);
    say("%s", error_name(pthread_mutex_trylock(mutex)));
    say("%s", error_name(pthread_mutex_timedlock(mutex, &deadline)));
    return unused;
}

CASE(a_wait_for_an_inheriting_mutex_times_out) {
    make_mutex(PTHREAD_MUTEX_STALLED, PTHREAD_PROCESS_PRIVATE);
    SHOW(pthread_mutex_lock(mutex));
    join_thread(start_thread(fail_to_lock, NULL));
    SHOW(pthread_mutex_unlock(mutex));
    SHOW(pthread_mutex_trylock(mutex));
}

CASE(a_waiter_gets_the_inheriting_mutex_of_a_process_that_ends) {
    int ends[2];
    char byte = 0;
    make_mutex(PTHREAD_MUTEX_ROBUST, PTHREAD_PROCESS_SHARED);
    MUST(pipe(ends));
    pid_t child = MUST(fork());
    if (child == 0) {
        pthread_mutex_lock(mutex);
        MUST(write(ends[1], &byte, 1));
        pause_milliseconds(30);
        _exit(0);
    }
    MUST(read(ends[0], &byte, 1));
    CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD);
    SHOW(pthread_mutex_consistent(mutex));
    SHOW(pthread_mutex_unlock(mutex));
    show_exit(child);
}

static long futex(void *word, int operation, int value) {
    return syscall(SYS_futex, word, operation, value, NULL, NULL, 0);
}

CASE(an_inheriting_futex_names_its_owner) {
    uint32_t word = 0;
    SHOW(futex(&word, FUTEX_UNLOCK_PI, 0));
    SHOW(futex(&word, FUTEX_LOCK_PI, 0));
    CHECK(word == (uint32_t)getpid());
    SHOW(futex(&word, FUTEX_TRYLOCK_PI, 0));
    SHOW(futex(&word, FUTEX_UNLOCK_PI, 0));
    SHOW(word);
    word = FUTEX_TID_MASK;
    SHOW(futex(&word, FUTEX_LOCK_PI, 0));
    SHOW(futex(bad_pointer(), FUTEX_LOCK_PI, 0));
    SHOW(futex((char *)&word + 1, FUTEX_LOCK_PI, 0));
}

static long wait_for_any(struct word *words, int count, const struct timespec *deadline) {
    return syscall(SYS_futex_waitv, words, count, 0, deadline, CLOCK_MONOTONIC);
}

CASE(futex_waitv_checks_its_words_and_times_out) {
    uint32_t values[2] = {0, 1};
    struct word words[] = {{0, values, WORD_OF_32_BITS, 0}, {1, values + 1, WORD_OF_32_BITS, 0}};
    struct timespec deadline = soon(CLOCK_MONOTONIC);
    SHOW(wait_for_any(words, 2, &deadline));
    SHOW(wait_for_any(words, 0, NULL));
    SHOW(wait_for_any(words, 129, NULL));
    values[1] = 2;
    SHOW(wait_for_any(words, 2, NULL));
    words[1].address = bad_pointer();
    SHOW(wait_for_any(words, 2, NULL));
    words[1].flags = 0;
    SHOW(wait_for_any(words, 2, NULL));
    handle(SIGALRM, count_signal, 0);
    tick_every(10000);
    SHOW(wait_for_any(words, 1, NULL));
    tick_every(0);
}

static void wake_one(uint32_t *word, int operation) {
    while (futex(word, operation, 1) == 0) {
        pause_milliseconds(1);
    }
}

static void *wake_private(void *word) {
    wake_one(word, FUTEX_WAKE_PRIVATE);
    return NULL;
}

CASE(futex_waitv_tells_which_word_was_woken) {
    uint32_t *shared = map_shared();
    uint32_t own = 0;
    struct word words[] = {{0, shared, WORD_OF_32_BITS, 0},
                           {0, &own, WORD_OF_32_BITS | FUTEX_PRIVATE_FLAG, 0},
                           {0, shared + 1, WORD_OF_32_BITS, 0}};
    pthread_t waker = start_thread(wake_private, &own);
    SHOW(wait_for_any(words, 3, NULL));
    join_thread(waker);
    pid_t child = MUST(fork());
    if (child == 0) {
        uint32_t *moved =
            mremap(shared, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, map_anonymous(PAGE));
        wake_one(moved + 1, FUTEX_WAKE);
        _exit(0);
    }
    SHOW(wait_for_any(words, 3, NULL));
    show_exit(child);
}
