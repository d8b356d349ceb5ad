// File leases, and the signals that name a descriptor.
#include "harness.h"

#include <sys/signalfd.h>

static int open_leased(int type) {
    make_file("file", "old");
    int fd = MUST(open("file", O_RDONLY));
    block(SIGIO);
    SHOW(fcntl(fd, F_SETLEASE, type));
    return fd;
}

static siginfo_t await_signal(int number) {
    siginfo_t info;
    sigset_t wanted = set_of(number);
    MUST(sigwaitinfo(&wanted, &info));
    return info;
}

static pid_t open_in_child(int flags) {
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(open("file", flags) < 0);
    }
    return child;
}

CASE(a_lease_needs_a_file_that_nobody_else_uses) {
    int ends[2];
    int writer = open_new("file", "old");
    int reader = MUST(open("file", O_RDONLY));
    MUST(pipe(ends));
    SHOW(fcntl(ends[0], F_SETLEASE, F_RDLCK));
    SHOW(fcntl(reader, F_SETLEASE, 7));
    SHOW(fcntl(reader, F_SETLEASE, F_UNLCK));
    SHOW(fcntl(reader, F_SETLEASE, F_RDLCK));
    SHOW(fcntl(writer, F_SETLEASE, F_WRLCK));
    MUST(close(reader));
    SHOW(fcntl(writer, F_SETLEASE, F_WRLCK));
    SHOW(fcntl(dup(writer), F_GETLEASE));
    SHOW(fcntl(writer, F_SETLEASE, F_UNLCK));
    SHOW(fcntl(writer, F_GETLEASE));
}

CASE(a_writer_waits_until_a_read_lease_is_given_up) {
    int fd = open_leased(F_RDLCK);
    show_file("file");
    pid_t child = open_in_child(O_WRONLY | O_TRUNC);
    await_signal(SIGIO);
    SHOW(fcntl(fd, F_GETLEASE));
    pause_milliseconds(10);
    SHOW(stat_fd(fd).st_size);
    SHOW(fcntl(fd, F_SETLEASE, F_UNLCK));
    show_exit(child);
    SHOW(stat_fd(fd).st_size);
}

CASE(a_reader_waits_until_a_write_lease_is_reduced) {
    int fd = open_leased(F_WRLCK);
    block(SIGRTMIN);
    MUST(fcntl(fd, F_SETSIG, SIGRTMIN));
    pid_t child = open_in_child(O_RDONLY);
    siginfo_t info = await_signal(SIGRTMIN);
    CHECK(info.si_code == POLL_MSG && info.si_fd == fd);
    SHOW(fcntl(fd, F_GETLEASE));
    SHOW(fcntl(fd, F_SETLEASE, F_RDLCK));
    show_exit(child);
}

CASE(closing_ends_a_lease) {
    int fd = open_leased(F_RDLCK);
    SHOW(open("file", O_WRONLY | O_NONBLOCK));
    await_signal(SIGIO);
    MUST(close(fd));
    CHECK(open("file", O_WRONLY | O_NONBLOCK) >= 0);
}

CASE(a_chosen_signal_names_the_descriptor_that_is_ready) {
    int ends[2];
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    struct signalfd_siginfo record;
    sigset_t wanted = set_of(SIGUSR1);
    block(SIGUSR1);
    MUST(pipe(ends));
    SHOW(fcntl(ends[0], F_SETOWN_EX, &owner));
    SHOW(fcntl(ends[0], F_GETOWN_EX, &owner));
    SHOW(owner.type);
    SHOW(fcntl(ends[0], F_SETSIG, SIGUSR1));
    MUST(fcntl(ends[0], F_SETFL, O_ASYNC));
    MUST(write(ends[1], "a", 1));
    siginfo_t info = await_signal(SIGUSR1);
    say("code %d, band %ld, descriptor %d", info.si_code, info.si_band, info.si_fd - ends[0]);
    MUST(fcntl(ends[0], F_SETOWN, getpid()));
    MUST(write(ends[1], "b", 1));
    MUST(read(MUST(signalfd(-1, &wanted, 0)), &record, sizeof record));
    say("code %d, band %u, descriptor %d", record.ssi_code, record.ssi_band,
        record.ssi_fd - ends[0]);
}
