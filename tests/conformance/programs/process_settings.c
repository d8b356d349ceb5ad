// Personas, I/O priorities, what processes share, and what applies to all of a process's memory.
#include "harness.h"

#include <linux/kcmp.h>
#include <linux/membarrier.h>
#include <stdatomic.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/utsname.h>

enum {
    WHO_PROCESS = 1,
    CLASS_SHIFT = 13,
    BEST_EFFORT = 2 << CLASS_SHIFT,
    IDLE = 3 << CLASS_SHIFT,
    BARRIER_TURNS = 200,
};

static void execute(const char *role) {
    execl(program_path, program_path, role, NULL);
    fail("exec");
}

ROLE(show_settings) {
    struct utsname names;
    MUST(uname(&names));
    say("%s", names.machine);
    SHOW(personality(0xffffffff));
    SHOW(syscall(SYS_ioprio_get, WHO_PROCESS, 0));
}

static void show_settings_after_exec(void) {
    execute("show_settings");
}

CASE(a_persona_and_an_io_priority_last_through_fork_and_exec) {
    SHOW(personality(PER_LINUX32 | ADDR_NO_RANDOMIZE));
    SHOW(syscall(SYS_ioprio_set, WHO_PROCESS, 0, BEST_EFFORT | 7));
    run_in_child(show_settings_after_exec);
    SHOW(personality(PER_LINUX));
    SHOW(syscall(SYS_ioprio_set, WHO_PROCESS, getpid(), IDLE));
    show_settings();
}

CASE(ioprio_checks_its_arguments) {
    SHOW(syscall(SYS_ioprio_get, 0, 0));
    SHOW(syscall(SYS_ioprio_get, WHO_PROCESS, INT32_MAX));
    SHOW(syscall(SYS_ioprio_set, WHO_PROCESS, INT32_MAX, IDLE));
    SHOW(syscall(SYS_ioprio_set, WHO_PROCESS, 0, 4 << CLASS_SHIFT));
    SHOW(syscall(SYS_ioprio_set, WHO_PROCESS, 0, 1));
}

ROLE(record_own_address) {
    int fd = MUST(open("addresses", O_WRONLY | O_APPEND));
    MUST(write(fd, &(void *){&program_path}, sizeof(void *)));
}

static void record_address_after_exec(void) {
    execute("record_own_address");
}

CASE(without_randomisation_a_program_keeps_its_address) {
    void *addresses[2];
    int fd = open_new("addresses", "");
    MUST(personality(ADDR_NO_RANDOMIZE));
    run_in_child(record_address_after_exec);
    run_in_child(record_address_after_exec);
    SHOW(read(fd, addresses, sizeof addresses));
    CHECK(addresses[0] == addresses[1]);
}

CASE(sticky_timeouts_are_not_written_back) {
    struct timeval timeout = {.tv_usec = 1000};
    MUST(personality(STICKY_TIMEOUTS));
    SHOW(syscall(SYS_select, 0, NULL, NULL, NULL, &timeout));
    SHOW(timeout.tv_usec);
}

CASE(kcmp_tells_what_processes_share) {
    int fd = open_new("file", "");
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    int other = MUST(open("file", O_RDONLY));
    SHOW(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, fd, fd));
    CHECK(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, other, fd) > 0);
    SHOW(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, other, other));
    CHECK(syscall(SYS_kcmp, getpid(), child, KCMP_FILES, 0, 0) > 0);
    SHOW(syscall(SYS_kcmp, getpid(), child, -1, 0, 0));
    kill_and_reap(child);
    SHOW(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, fd, fd));
}

CASE(bad_arguments_are_found_in_the_same_order) {
    int empty = open_new("file", "");
    int writer = MUST(open("file", O_WRONLY));
    off_t *read_only = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SHOW(mmap(NULL, PAGE, PROT_READ, 0, writer, 0));
    SHOW(syscall(SYS_timerfd_gettime, CLOSED_FD, NULL));
    SHOW(sendfile(writer, empty, read_only, 1));
    SHOW(syscall(SYS_sched_setscheduler, 1, 99, &(int){0}));
    SHOW(prctl(PR_SET_NO_NEW_PRIVS, 1L, 1L, 0L, 0L));
    SHOW(prctl(PR_GET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
}

CASE(mincore_finds_holes) {
    unsigned char resident[3] = {0};
    char *memory = map_anonymous(3UL * PAGE);
    memset(memory, 1, 3UL * PAGE);
    SHOW(mincore(memory, PAGE + 1, resident));
    say("%d %d %d", resident[0], resident[1], resident[2]);
    SHOW(mincore(memory + 1, PAGE, resident));
    SHOW(mincore(memory, PAGE, bad_pointer()));
    MUST(munmap(memory + PAGE, PAGE));
    SHOW(mincore(memory, 3UL * PAGE, resident));
}

// Linux does not discard locked pages.
static bool is_locked(char *page) {
    return madvise(page, PAGE, MADV_DONTNEED) < 0;
}

static void show_new_page(void) {
    SHOW(is_locked(map_anonymous(PAGE)));
}

CASE(mlockall_locks_future_mappings) {
    char *earlier = map_anonymous(PAGE);
    SHOW(mlockall(0));
    SHOW(mlockall(MCL_ONFAULT));
    SHOW(mlockall(MCL_FUTURE));
    char *later = map_anonymous(PAGE);
    SHOW(is_locked(earlier));
    SHOW(is_locked(later));
    run_in_child(show_new_page);
    SHOW(munlockall());
    SHOW(is_locked(later));
    show_new_page();
}

// Under kvm, all of the stack counts against the limit.
CASE(mlockall_locks_current_mappings) {
    MUST(setrlimit(RLIMIT_STACK, &(struct rlimit){MEBIBYTE, MEBIBYTE}));
    execute("lock_current_mappings");
}

ROLE(lock_current_mappings) {
    char *memory = map_anonymous(3UL * PAGE);
    MUST(mprotect(memory + PAGE, PAGE, PROT_NONE));
    SHOW(mlockall(MCL_CURRENT));
    SHOW(is_locked(memory));
    SHOW(is_locked(memory + 2L * PAGE));
    show_new_page();
    SHOW(munlockall());
    SHOW(is_locked(memory));
}

static _Atomic int turn_started;
static _Atomic int turn_answered;
static volatile int own_flag;
static volatile int other_flag;
static volatile int other_saw;

static void *store_and_load_without_fence(void *unused) {
    for (int turn = 1; turn <= BARRIER_TURNS; turn++) {
        while (turn_started != turn) {
            sched_yield();
        }
        other_flag = turn;
        other_saw = own_flag;
        turn_answered = turn;
    }
    return unused;
}

// Where no barrier is offered, a program uses fences of its own, and there is nothing to try.
CASE(membarrier_orders_another_threads_accesses) {
    SHOW(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 1, 0));
    SHOW(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
    if (!(MUST(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0)) &
          MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        return;
    }
    MUST(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
    pthread_t other = start_thread(store_and_load_without_fence, NULL);
    for (int turn = 1; turn <= BARRIER_TURNS; turn++) {
        turn_started = turn;
        own_flag = turn;
        MUST(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
        int saw = other_flag;
        while (turn_answered != turn) {
            sched_yield();
        }
        REQUIRE(saw == turn || other_saw == turn);
    }
    join_thread(other);
}

static void show_timer_slack(void) {
    SHOW(prctl(PR_GET_TIMERSLACK));
}

CASE(timer_slack_is_kept_and_inherited) {
    SHOW(prctl(PR_SET_TIMERSLACK, 70000));
    show_timer_slack();
    run_in_child(show_timer_slack);
}
