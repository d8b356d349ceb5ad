// Threads and futexes. This family is also built static and with musl, which has no <linux/*.h>.
#include "harness.h"

#include <stdatomic.h>
#include <sys/prctl.h>

enum {
    FUTEX_WAIT = 0,
    FUTEX_WAKE = 1,
    FUTEX_CMP_REQUEUE = 4,
    FUTEX_WAIT_BITSET = 9,
    FUTEX_PRIVATE = 128,
};

static int ends[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static long counter;
static _Thread_local long own_value = 7;

static void *read_pipe(void *unused) {
    show_read(ends[0]);
    return unused;
}

static void *check_identity(void *process) {
    CHECK(getpid() == *(pid_t *)process);
    CHECK(syscall(SYS_gettid) != getpid());
    SHOW(own_value);
    own_value = 9;
    SHOW(open_new("file", "opened by a thread"));
    MUST(mkdir("dir", 0755));
    MUST(chdir("dir"));
    return NULL;
}

CASE(threads_share_the_process_but_not_ids_or_locals) {
    pid_t process = getpid();
    own_value = 8;
    join_thread(start_thread(check_identity, &process));
    CHECK(syscall(SYS_gettid) == process);
    SHOW(own_value);
    show_read(3);
    show_file("../file");
}

static void *count_under_mutex(void *unused) {
    pthread_barrier_wait(&barrier);
    for (int turn = 0; turn < 100; turn++) {
        pthread_mutex_lock(&mutex);
        long seen = counter;
        REQUIRE(close(CLOSED_FD) < 0 && errno == EBADF);
        counter = seen + 1;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

CASE(two_hundred_threads_run_at_once) {
    enum {
        COUNT = 200
    };
    pthread_t threads[COUNT];
    pthread_barrier_init(&barrier, NULL, COUNT);
    for (int index = 0; index < COUNT; index++) {
        threads[index] = start_thread(count_under_mutex, NULL);
    }
    for (int index = 0; index < COUNT; index++) {
        join_thread(threads[index]);
    }
    SHOW(counter);
}

static void *look_up_a_file(void *unused) {
    counter += access(".", F_OK) == 0;
    return unused;
}

CASE(finished_threads_are_reclaimed) {
    for (int turn = 0; turn < 3000; turn++) {
        join_thread(start_thread(look_up_a_file, NULL));
    }
    SHOW(counter);
}

CASE(detached_threads_free_their_own_stacks) {
    for (int turn = 0; turn < HOT; turn++) {
        pthread_barrier_init(&barrier, NULL, 2);
        pthread_detach(start_thread(count_under_mutex, NULL));
        count_under_mutex(NULL);
        pause_milliseconds(1);
    }
    for (long seen = 0; seen < HOT * 200L; sched_yield()) {
        pthread_mutex_lock(&mutex);
        seen = counter;
        pthread_mutex_unlock(&mutex);
    }
    SHOW(counter);
}

static void *reopen_own_file(void *name) {
    make_file(name, name);
    for (int turn = 0; turn < 500; turn++) {
        char content[8] = "";
        int fd = MUST(open(name, O_RDONLY));
        int copy = MUST(dup(fd));
        MUST(close(fd));
        REQUIRE(read(copy, content, sizeof content) == 1 && strcmp(content, name) == 0);
        MUST(close(copy));
    }
    return NULL;
}

CASE(concurrent_opens_get_distinct_descriptors) {
    char *names[] = {"a", "b", "c", "d"};
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) {
        threads[index] = start_thread(reopen_own_file, names[index]);
    }
    for (int index = 0; index < 4; index++) {
        join_thread(threads[index]);
    }
    SHOW(dup(STDIN_FILENO));
}

CASE(a_blocked_read_outlives_close) {
    MUST(pipe(ends));
    pthread_t thread = start_thread(read_pipe, NULL);
    pause_milliseconds(150);
    SHOW(close(ends[0]));
    SHOW(open_new("file", "takes the number"));
    MUST(write(ends[1], "still read", 10));
    join_thread(thread);
    handle(SIGPIPE, SIG_IGN, 0);
    SHOW(write(ends[1], "x", 1));
}

static void announce_cleanup(void *text) {
    say("%s", (const char *)text);
}

static void *block_with_cleanup(void *in_sleep) {
    pthread_cleanup_push(announce_cleanup, "cleanup ran");
    if (in_sleep != NULL) {
        pause_milliseconds(10000);
    }
    show_read(ends[0]);
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel_blocked_thread(void *in_sleep) {
    pthread_t thread = start_thread(block_with_cleanup, in_sleep);
    pause_milliseconds(2);
    REQUIRE(pthread_cancel(thread) == 0);
    CHECK(join_thread(thread) == PTHREAD_CANCELED);
}

CASE(cancellation_unwinds_a_blocked_read) {
    MUST(pipe(ends));
    for (int turn = 0; turn < 12; turn++) {
        cancel_blocked_thread(NULL);
    }
    MUST(write(ends[1], "untouched", 9));
    show_read(ends[0]);
    MUST(close(ends[0]));
    show_poll(ends[1]);
}

CASE(cancellation_unwinds_a_sleep) {
    cancel_blocked_thread("in sleep");
}

static void *end_process(void *unused) {
    syscall(SYS_exit_group, 7);
    return unused;
}

static void exit_from_thread(void) {
    start_thread(read_pipe, NULL);
    join_thread(start_thread(end_process, NULL));
}

CASE(exit_group_from_a_thread_ends_them_all) {
    MUST(pipe(ends));
    run_in_child(exit_from_thread);
    MUST(close(ends[0]));
    show_poll(ends[1]);
}

static void *outlive_leader(void *unused) {
    pause_milliseconds(20);
    show_file("file");
    syscall(SYS_exit_group, 3);
    return unused;
}

static void exit_leader_only(void) {
    start_thread(outlive_leader, NULL);
    syscall(SYS_exit, 3);
}

CASE(a_process_outlives_its_first_thread) {
    make_file("file", "read after the leader left");
    run_in_child(exit_leader_only);
}

ROLE(after_exec_from_thread) {
    CHECK(syscall(SYS_gettid) == getpid());
    MUST(write(4, "not stolen", 10));
    show_read(3);
    MUST(close(3));
    show_poll(4);
}

static void *execute_role(void *unused) {
    MUST(execl(program_path, program_path, "after_exec_from_thread", NULL));
    return unused;
}

CASE(exec_from_a_thread_replaces_them_all) {
    MUST(pipe(ends));
    start_thread(read_pipe, NULL);
    pause_milliseconds(20);
    join_thread(start_thread(execute_role, NULL));
}

static atomic_bool finished;

static void *churn_descriptors(void *unused) {
    while (!finished) {
        MUST(close(MUST(open(".", O_RDONLY))));
    }
    return unused;
}

CASE(a_busy_threaded_process_can_fork) {
    pthread_t threads[] = {start_thread(churn_descriptors, NULL),
                           start_thread(churn_descriptors, NULL)};
    int succeeded = 0;
    for (int turn = 0; turn < HOT; turn++) {
        int status = -1;
        if (MUST(fork()) == 0) {
            _exit(open(".", O_RDONLY) < 0 || syscall(SYS_gettid) != getpid());
        }
        MUST(wait(&status));
        succeeded += status == 0;
    }
    finished = true;
    join_thread(threads[0]);
    join_thread(threads[1]);
    SHOW(succeeded);
}

static void note_receiver(int number) {
    (void)number;
    signals_seen = (int)own_value;
}

static void *await_signal(void *unused) {
    SHOW(is_blocked(SIGUSR1));
    own_value = 42;
    sigset_t none = set_of(0);
    SHOW(sigsuspend(&none));
    return unused;
}

CASE(signals_reach_the_thread_that_accepts_them) {
    handle(SIGUSR1, note_receiver, 0);
    block(SIGUSR1);
    pthread_t thread = start_thread(await_signal, NULL);
    MUST(kill(getpid(), SIGUSR1));
    join_thread(thread);
    SHOW(signals_seen);
    signals_seen = 0;
    thread = start_thread(await_signal, NULL);
    REQUIRE(pthread_kill(thread, SIGUSR1) == 0);
    join_thread(thread);
    SHOW(signals_seen);
}

static void *die_holding_mutex(void *unused) {
    pthread_mutex_lock(&mutex);
    return unused;
}

CASE(a_dead_owners_robust_mutex_is_recovered) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (pthread_mutex_init(&mutex, &attributes) != 0) {
        fail("pthread_mutex_init");
    }
    join_thread(start_thread(die_holding_mutex, NULL));
    say("%s", error_name(pthread_mutex_trylock(&mutex)));
    SHOW(syscall(SYS_set_robust_list, NULL, 1));
    void *head = NULL;
    size_t size = 0;
    SHOW(syscall(SYS_get_robust_list, 0, &head, &size));
    say("%zu", size);
}

static atomic_int exit_word = 1;

static void *exit_with_own_address(void *unused) {
    CHECK(syscall(SYS_set_tid_address, &exit_word) == syscall(SYS_gettid));
    syscall(SYS_exit, 0);
    return unused;
}

CASE(exit_clears_and_wakes_the_tid_address) {
    start_thread(exit_with_own_address, NULL);
    while (exit_word != 0) {
        syscall(SYS_futex, &exit_word, FUTEX_WAIT, 1, NULL);
    }
    SHOW(exit_word);
}

static void *exit_with_bad_addresses(void *unused) {
    MUST(syscall(SYS_set_tid_address, bad_pointer()));
    MUST(syscall(SYS_set_robust_list, bad_pointer(), 3 * sizeof(long)));
    exit_word = (int)syscall(SYS_gettid);
    syscall(SYS_exit, 0);
    return unused;
}

CASE(exit_survives_a_bad_tid_address_and_robust_list) {
    start_thread(exit_with_bad_addresses, NULL);
    while (exit_word == 1 || syscall(SYS_tgkill, getpid(), exit_word, 0) == 0) {
        pause_milliseconds(1);
    }
    SHOW(syscall(SYS_tgkill, getpid(), exit_word, 0));
}

static void wait_through_stops(int operation) {
    const long millis = 200;
    pid_t child = MUST(fork());
    if (child == 0) {
        int word = 0;
        long start = now_milliseconds();
        long end = operation == FUTEX_WAIT ? millis : start + millis;
        struct timespec timeout = {end / 1000, end % 1000 * 1000000};
        SHOW(syscall(SYS_futex, &word, operation | FUTEX_PRIVATE, 0, &timeout, NULL, -1));
        CHECK(now_milliseconds() - start >= millis);
        _exit(0);
    }
    // A wait that started afresh after each stop would never end.
    siginfo_t info = {0};
    while (info.si_code != CLD_EXITED && info.si_code != CLD_KILLED) {
        pause_milliseconds(20);
        MUST(kill(child, SIGSTOP));
        MUST(waitid(P_PID, child, &info, WSTOPPED | WEXITED | WNOWAIT));
        MUST(kill(child, SIGCONT));
    }
    show_exit(child);
}

CASE(a_timed_futex_wait_keeps_its_deadline_through_stops) {
    wait_through_stops(FUTEX_WAIT);
    wait_through_stops(FUTEX_WAIT_BITSET);
}

CASE(futex_checks_values_and_times_out) {
    int words[2] = {1, 1};
    struct timespec brief = {0, 1000000};
    SHOW(syscall(SYS_futex, words, FUTEX_WAIT | FUTEX_PRIVATE, 0, NULL));
    SHOW(syscall(SYS_futex, words, FUTEX_WAIT | FUTEX_PRIVATE, 1, &brief));
    SHOW(syscall(SYS_futex, words, FUTEX_WAIT_BITSET, 1, &brief, NULL, -1));
    SHOW(syscall(SYS_futex, words, FUTEX_WAIT_BITSET, 1, &brief, NULL, 0));
    SHOW(syscall(SYS_futex, words, FUTEX_WAKE, 1));
    SHOW(syscall(SYS_futex, words, FUTEX_CMP_REQUEUE, 1, 1L, words + 1, 0));
    SHOW(syscall(SYS_futex, (char *)words + 1, FUTEX_WAIT, 1, NULL));
    SHOW(syscall(SYS_futex, bad_pointer(), FUTEX_WAIT, 1, NULL));
    SHOW(syscall(SYS_futex, words, FUTEX_WAIT, 1, bad_pointer()));
}

CASE(a_private_wake_without_waiters_checks_only_the_address) {
    int word = 0;
    SHOW(syscall(SYS_futex, &word, FUTEX_WAKE | FUTEX_PRIVATE, 1));
    SHOW(syscall(SYS_futex, bad_pointer(), FUTEX_WAKE | FUTEX_PRIVATE, 1));
    SHOW(syscall(SYS_futex, (char *)&word + 1, FUTEX_WAKE | FUTEX_PRIVATE, 1));
    SHOW(syscall(SYS_futex, -(long)PAGE, FUTEX_WAKE | FUTEX_PRIVATE, 1));
}

static void *wait_privately(void *word) {
    return (void *)syscall(SYS_futex, word, FUTEX_WAIT | FUTEX_PRIVATE, 0, NULL);
}

CASE(a_private_wake_finds_a_waiter_that_was_moved_to_its_word) {
    static int words[8];
    for (int i = 1; i < 8; i++) {
        pthread_t waiter;
        CHECK(pthread_create(&waiter, NULL, wait_privately, words) == 0);
        while (!MUST(
            syscall(SYS_futex, words, FUTEX_CMP_REQUEUE | FUTEX_PRIVATE, 0, 1L, words + i, 0))) {
            pause_milliseconds(1);
        }
        SHOW(syscall(SYS_futex, words, FUTEX_WAKE | FUTEX_PRIVATE, 1));
        SHOW(syscall(SYS_futex, words + i, FUTEX_WAKE | FUTEX_PRIVATE, 1));
        CHECK(pthread_join(waiter, NULL) == 0);
    }
}

CASE(a_shared_futex_wakes_another_process) {
    int *word = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = MUST(fork());
    if (child == 0) {
        SHOW(syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL));
        _exit(0);
    }
    while (MUST(syscall(SYS_futex, word, FUTEX_WAKE, 1)) == 0) {
        pause_milliseconds(1);
    }
    show_exit(child);
}

static void show_name(void) {
    char name[16] = "";
    MUST(prctl(PR_GET_NAME, name));
    say("named %s", name);
}

static void *rename_self(void *unused) {
    show_name();
    SHOW(prctl(PR_SET_NAME, "a-name-that-is-too-long"));
    show_name();
    return unused;
}

CASE(each_thread_has_a_name) {
    join_thread(start_thread(rename_self, NULL));
    show_name();
    SHOW(prctl(PR_SET_NAME, bad_pointer()));
}

CASE(a_minimal_stack_is_enough_for_syscalls) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, 16384) == 0);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &attributes, reopen_own_file, "a") == 0);
    join_thread(thread);
    show_file("a");
}
