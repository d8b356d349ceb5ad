// Record locks, open file description locks and flock.
#include "harness.h"

#include <sys/file.h>

static int lock_range(int fd, int command, short type, off_t start, off_t length) {
    struct flock lock = {.l_type = type, .l_start = start, .l_len = length};
    return fcntl(fd, command, &lock);
}

// Prints which of the first ten bytes a new process finds locked, and how.
static void print_locked_bytes(void) {
    int fd = MUST(open("file", O_RDWR));
    char map[11] = "";
    for (int byte = 0; byte < 10; byte++) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
        MUST(fcntl(fd, F_GETLK, &lock));
        map[byte] = "rw."[lock.l_type];
    }
    say("locked bytes: %s", map);
}

static void contend_with_parent(void) {
    struct flock lock = {.l_type = F_RDLCK};
    SHOW(fcntl(3, F_GETLK, &lock));
    say("type %d, start %ld, length %ld", lock.l_type, lock.l_start, lock.l_len);
    CHECK(lock.l_pid == getppid());
    SHOW(lock_range(3, F_SETLK, F_RDLCK, 4, 1));
    SHOW(lock_range(3, F_SETLK, F_WRLCK, 5, 1));
    SHOW(lock_range(3, F_SETLK, F_UNLCK, 0, 0));
}

CASE(a_child_conflicts_with_its_parents_record_lock) {
    SHOW(lock_range(open_new("file", ""), F_SETLK, F_WRLCK, 2, 3));
    run_in_child(contend_with_parent);
    run_in_child(print_locked_bytes);
}

CASE(one_process_splits_and_converts_its_ranges) {
    int fd = open_new("file", "");
    int other = MUST(open("file", O_RDWR));
    SHOW(lock_range(fd, F_SETLK, F_WRLCK, 1, 8));
    SHOW(lock_range(other, F_SETLK, F_RDLCK, 2, 2));
    SHOW(lock_range(other, F_SETLK, F_UNLCK, 6, 1));
    struct flock own = {.l_type = F_WRLCK};
    SHOW(fcntl(other, F_GETLK, &own));
    CHECK(own.l_type == F_UNLCK);
    run_in_child(print_locked_bytes);
}

CASE(ranges_are_relative_to_whence) {
    int fd = open_new("file", "01234567");
    MUST(lseek(fd, 3, SEEK_SET));
    struct flock behind = {.l_type = F_RDLCK, .l_whence = SEEK_CUR, .l_len = -2};
    struct flock tail = {.l_type = F_WRLCK, .l_whence = SEEK_END, .l_start = -1};
    SHOW(fcntl(fd, F_SETLK, &behind));
    SHOW(fcntl(fd, F_SETLK, &tail));
    run_in_child(print_locked_bytes);
}

CASE(closing_any_descriptor_drops_record_locks) {
    int fd = open_new("file", "");
    MUST(lock_range(fd, F_SETLK, F_WRLCK, 0, 0));
    run_in_child(print_locked_bytes);
    MUST(close(MUST(open("file", O_RDONLY))));
    run_in_child(print_locked_bytes);
    MUST(lock_range(fd, F_SETLK, F_WRLCK, 0, 0));
    MUST(close(MUST(dup(fd))));
    run_in_child(print_locked_bytes);
}

CASE(record_locks_check_their_arguments) {
    int fd = open_new("file", "");
    SHOW(lock_range(MUST(open("file", O_RDONLY)), F_SETLK, F_WRLCK, 0, 0));
    SHOW(lock_range(MUST(open("file", O_WRONLY)), F_SETLK, F_RDLCK, 0, 0));
    SHOW(lock_range(fd, F_SETLK, 77, 0, 0));
    SHOW(lock_range(fd, F_SETLK, F_RDLCK, -1, 0));
    SHOW(fcntl(fd, F_SETLK, bad_pointer()));
    SHOW(flock(fd, 0));
    SHOW(flock(CLOSED_FD, LOCK_SH));
}

ROLE(report_locks) {
    run_in_child(print_locked_bytes);
}

CASE(record_locks_survive_exec) {
    MUST(lock_range(open_new("file", ""), F_SETLK, F_WRLCK, 3, 4));
    MUST(execl(program_path, program_path, "report_locks", NULL));
}

static pid_t start_holder_of_both_kinds(void) {
    int ready[2];
    MUST(pipe(ready));
    pid_t child = MUST(fork());
    if (child == 0) {
        int fd = MUST(open("file", O_RDWR));
        MUST(lock_range(fd, F_SETLK, F_WRLCK, 0, 0));
        MUST(flock(fd, LOCK_EX));
        MUST(write(ready[1], "held", 4));
        wait_to_be_killed();
    }
    show_read(ready[0]);
    return child;
}

CASE(a_killed_holder_has_released_its_locks_by_wait) {
    int fd = open_new("file", "");
    pid_t holder = start_holder_of_both_kinds();
    SHOW(lock_range(fd, F_SETLK, F_WRLCK, 0, 0));
    SHOW(flock(fd, LOCK_EX | LOCK_NB));
    kill_and_reap(holder);
    SHOW(lock_range(fd, F_SETLK, F_WRLCK, 0, 0));
    SHOW(flock(fd, LOCK_EX | LOCK_NB));
}

CASE(signals_interrupt_lock_waits) {
    int fd = open_new("file", "");
    pid_t holder = start_holder_of_both_kinds();
    handle(SIGALRM, count_signal, 0);
    tick_every(10000);
    SHOW(lock_range(fd, F_SETLKW, F_WRLCK, 0, 0));
    SHOW(flock(fd, LOCK_EX));
    kill_and_reap(holder);
    run_in_child(print_locked_bytes);
}

static void count_in_three_processes(bool whole_file) {
    int count = 0;
    int shared = open_new("file", "");
    MUST(pwrite(shared, &count, sizeof count, 0));
    for (int child = 0; child < 3; child++) {
        if (MUST(fork()) != 0) {
            continue;
        }
        int fd = MUST(open("file", O_RDWR));
        for (int turn = 0; turn < 50; turn++) {
            MUST(whole_file ? flock(fd, LOCK_EX) : lock_range(fd, F_SETLKW, F_WRLCK, 0, 0));
            MUST(pread(fd, &count, sizeof count, 0));
            count++;
            sched_yield();
            MUST(pwrite(fd, &count, sizeof count, 0));
            MUST(whole_file ? flock(fd, LOCK_UN) : lock_range(fd, F_SETLK, F_UNLCK, 0, 0));
        }
        _exit(0);
    }
    for (int status; wait(&status) > 0;) {
        show_status(status);
    }
    MUST(pread(shared, &count, sizeof count, 0));
    SHOW(count);
}

CASE(waiting_record_locks_exclude_each_other) {
    count_in_three_processes(false);
}

CASE(waiting_flocks_exclude_each_other) {
    count_in_three_processes(true);
}

CASE(a_lock_that_changes_hands_quickly_is_no_deadlock) {
    MUST(close(open_new("file", "")));
    for (int child = 0; child < 4; child++) {
        if (MUST(fork()) != 0) {
            continue;
        }
        int fd = MUST(open("file", O_RDWR));
        for (int turn = 0; turn < 3000; turn++) {
            MUST(lock_range(fd, F_SETLKW, F_WRLCK, 0, 0));
            MUST(lock_range(fd, F_SETLK, F_UNLCK, 0, 0));
        }
        _exit(0);
    }
    for (int status; wait(&status) > 0;) {
        show_status(status);
    }
}

CASE(description_locks_conflict_within_a_process) {
    int fd = open_new("file", "");
    int other = MUST(open("file", O_RDWR));
    int copy = MUST(dup(fd));
    SHOW(lock_range(fd, F_OFD_SETLK, F_WRLCK, 0, 4));
    SHOW(lock_range(other, F_OFD_SETLK, F_RDLCK, 3, 4));
    SHOW(lock_range(fd, F_SETLK, F_WRLCK, 0, 1));
    MUST(close(fd));
    struct flock lock = {.l_type = F_WRLCK};
    SHOW(fcntl(other, F_OFD_GETLK, &lock));
    say("type %d, length %ld, pid %d", lock.l_type, lock.l_len, lock.l_pid);
    MUST(close(copy));
    SHOW(lock_range(other, F_OFD_SETLKW, F_WRLCK, 0, 0));
}

CASE(flock_belongs_to_the_description) {
    int fd = open_new("file", "");
    int other = MUST(open("file", O_RDONLY));
    int copy = MUST(dup(fd));
    SHOW(flock(fd, LOCK_SH));
    SHOW(flock(other, LOCK_SH | LOCK_NB));
    SHOW(flock(other, LOCK_UN));
    SHOW(flock(copy, LOCK_EX | LOCK_NB));
    MUST(close(fd));
    SHOW(flock(other, LOCK_SH | LOCK_NB));
    MUST(close(copy));
    SHOW(flock(other, LOCK_EX | LOCK_NB));
    SHOW(flock(MUST(open(".", O_RDONLY)), LOCK_EX));
}

CASE(the_last_of_two_waiters_is_told_of_their_deadlock) {
    int fd = open_new("file", "");
    int ready[2];
    MUST(pipe(ready));
    MUST(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 0, .l_len = 1}));
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 1, .l_len = 1}));
        MUST(write(ready[1], "x", 1));
        _exit(fcntl(fd, F_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_start = 0, .l_len = 1}) <
                  0 &&
              errno == EDEADLK);
    }
    show_read(ready[0]);
    int told =
        fcntl(fd, F_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_start = 1, .l_len = 1}) < 0 &&
        errno == EDEADLK;
    MUST(close(fd));
    int status;
    MUST(waitpid(child, &status, 0));
    SHOW(told + WEXITSTATUS(status));
}

CASE(pipes_and_streams_take_record_locks) {
    int ends[2];
    MUST(pipe(ends));
    const int targets[] = {ends[1], STDOUT_FILENO};
    for (int i = 0; i < 2; i++) {
        SHOW(lockf(targets[i], F_LOCK, 0));
        for (int locked = 1; locked >= 0; locked--) {
            pid_t child = MUST(fork());
            if (child == 0) {
                _exit(lockf(targets[i], F_TLOCK, 0) < 0);
            }
            show_exit(child);
            MUST(lockf(targets[i], F_ULOCK, 0));
        }
    }
}

static int lock_first_byte(int fd, int command, short type, struct flock *lock) {
    *lock = (struct flock){.l_type = type, .l_len = 1};
    return fcntl(fd, command, lock);
}

// The bystander has locked the file before the holder, but never its first byte.
CASE(a_lock_that_comes_and_goes_is_never_laid_to_a_bystander) {
    int fd = open_new("file", "content");
    int ready[2];
    struct flock lock = {.l_type = F_WRLCK, .l_start = 5, .l_len = 1};
    MUST(pipe(ready));
    pid_t bystander = MUST(fork());
    if (bystander == 0) {
        MUST(fcntl(fd, F_SETLK, &lock));
        MUST(write(ready[1], "b", 1));
        wait_to_be_killed();
    }
    show_read(ready[0]);
    pid_t holder = MUST(fork());
    if (holder == 0) {
        MUST(write(ready[1], "h", 1));
        for (;;) {
            MUST(lock_first_byte(fd, F_SETLK, F_WRLCK, &lock));
            MUST(lock_first_byte(fd, F_SETLK, F_UNLCK, &lock));
        }
    }
    show_read(ready[0]);
    int wrong = 0;
    for (int i = 0; i < 2000; i++) {
        MUST(lock_first_byte(fd, F_GETLK, F_WRLCK, &lock));
        wrong += lock.l_type != F_UNLCK && lock.l_pid != holder;
    }
    SHOW(wrong);
    kill_and_reap(holder);
    kill_and_reap(bystander);
}

CASE(the_first_of_an_owners_locks_is_named) {
    int fd = open_new("file", "content");
    int other = MUST(open("file", O_RDWR));
    MUST(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 10, .l_len = 5}));
    MUST(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = 1, .l_len = 5}));
    struct flock lock = {.l_type = F_WRLCK};
    MUST(fcntl(other, F_OFD_GETLK, &lock));
    say("%d %ld %ld", lock.l_type, (long)lock.l_start, (long)lock.l_len);
}
