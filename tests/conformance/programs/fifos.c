// Named pipes, and the other nodes that mknod makes.
#include "harness.h"

CASE(mknod_makes_files_and_fifos) {
    SHOW(syscall(SYS_mknod, "file", 0644, 0));
    SHOW(syscall(SYS_mknodat, AT_FDCWD, "fifo", S_IFIFO | 0666, 0));
    SHOW(mkfifo("fifo", 0666));
    SHOW(mkfifo("missing/fifo", 0666));
    SHOW(mknod("directory", S_IFDIR | 0755, 0));
    say("%o %o", stat_path("file").st_mode, stat_path("fifo").st_mode);
}

CASE(opening_waits_for_the_other_side) {
    MUST(mkfifo("fifo", 0600));
    for (int writer_is_late = 0; writer_is_late < 2; writer_is_late++) {
        pid_t child = MUST(fork());
        pause_milliseconds((child == 0) == writer_is_late ? 20 : 0);
        int fd = MUST(open("fifo", child == 0 ? O_WRONLY : O_RDONLY));
        if (child == 0) {
            send_pattern(fd, MEBIBYTE);
            _exit(0);
        }
        SHOW(receive_pattern(fd));
        show_exit(child);
        MUST(close(fd));
    }
}

CASE(readers_and_writers_come_and_go) {
    MUST(mkfifo("fifo", 0600));
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
    int reader = MUST(open("fifo", O_RDONLY | O_NONBLOCK));
    show_poll(reader);
    show_read(reader);
    for (int round = 0; round < 2; round++) {
        int writer = MUST(open("fifo", O_WRONLY));
        show_read(reader);
        SHOW(write(writer, "data", 4));
        show_poll(writer);
        MUST(close(writer));
        show_poll(reader);
        show_read(reader);
        show_read(reader);
    }
    int writer = MUST(open("fifo", O_WRONLY));
    MUST(close(reader));
    handle(SIGPIPE, count_signal, 0);
    show_poll(writer);
    SHOW(write(writer, "x", 1));
    SHOW(signals_seen);
}

CASE(the_contents_go_with_the_last_descriptor) {
    MUST(mkfifo("fifo", 0600));
    int both = MUST(open("fifo", O_RDWR | O_NONBLOCK));
    CHECK(S_ISFIFO(stat_fd(both).st_mode));
    SHOW(lseek(both, 0, SEEK_SET));
    SHOW(fill_until_blocked(both));
    MUST(close(both));
    show_read(MUST(open("fifo", O_RDWR | O_NONBLOCK)));
}

CASE(a_signal_interrupts_the_open) {
    MUST(mkfifo("fifo", 0600));
    handle(SIGALRM, count_signal, 0);
    tick_every(10000);
    SHOW(open("fifo", O_RDONLY));
    tick_every(0);
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
}
