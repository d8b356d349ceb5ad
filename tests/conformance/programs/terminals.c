// Pseudo-terminals: their two sides, line editing, and job control.
#include "harness.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <termios.h>

static int master;
static int slave;

static void open_pair(void) {
    master = MUST(posix_openpt(O_RDWR | O_NOCTTY));
    MUST(grantpt(master));
    MUST(unlockpt(master));
    slave = MUST(open(ptsname(master), O_RDWR | O_NOCTTY));
}

static void change_modes(tcflag_t local_off, tcflag_t local_on, int least, int tenths) {
    struct termios modes;
    MUST(tcgetattr(slave, &modes));
    modes.c_lflag = (modes.c_lflag & ~local_off) | local_on;
    modes.c_cc[VMIN] = (cc_t)least;
    modes.c_cc[VTIME] = (cc_t)tenths;
    MUST(tcsetattr(slave, TCSANOW, &modes));
}

static void type(const char *keys) {
    REQUIRE(write(master, keys, strlen(keys)) == (long)strlen(keys));
}

// Linux moves bytes between the sides in the background, so the screen is read up to a marker.
static void show_screen(void) {
    char bytes[512];
    long size = 0;
    MUST(write(slave, "$", 1));
    while (size == 0 || bytes[size - 1] != '$') {
        size += MUST(read(master, bytes + size, sizeof bytes - (size_t)size));
    }
    show_bytes("screen", bytes, size);
}

static void show_line_and_echo(const char *keys) {
    type(keys);
    show_read(slave);
    show_screen();
}

static void in_session(void (*function)(void)) {
    pid_t leader = MUST(fork());
    if (leader == 0) {
        MUST(setsid());
        MUST(ioctl(slave, TIOCSCTTY, 0));
        function();
        _exit(0);
    }
    show_exit(leader);
}

CASE(a_slave_opens_once_it_is_unlocked) {
    master = MUST(open("/dev/ptmx", O_RDWR | O_NOCTTY));
    SHOW(open(ptsname(master), O_RDWR | O_NOCTTY));
    MUST(unlockpt(master));
    slave = MUST(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
    CHECK(strcmp(ttyname(slave), ptsname(master)) == 0);
    CHECK(S_ISCHR(stat_fd(slave).st_mode) && stat_fd(slave).st_uid == getuid());
    CHECK(isatty(master) &&
          isatty(MUST(open(descriptor_path("/proc/self/fd", slave), O_RDWR | O_NOCTTY))));
    SHOW(lseek(slave, 0, SEEK_SET));
    SHOW(tcgetpgrp(slave));
    SHOW(tcgetpgrp(master));
    struct termios modes;
    MUST(tcgetattr(slave, &modes));
    say("%o %o %o %o", modes.c_iflag, modes.c_oflag, modes.c_cflag, modes.c_lflag);
    show_bytes("keys", modes.c_cc, VEOL2 + 1);
}

CASE(lines_are_edited_and_echoed) {
    open_pair();
    show_line_and_echo("plain\r");
    show_line_and_echo("mistak\177\177\177\177\177\177\177fixed\n");
    show_line_and_echo("one two  \027three\n");
    show_line_and_echo("all of it\025none\n");
    show_line_and_echo("a\tb\177\177\001\177c\n");
    show_line_and_echo("\026\003\026\177\n");
    show_line_and_echo("again\022\n");
    show_line_and_echo("unfinished\004");
    show_line_and_echo("\004");
    change_modes(ECHO, ECHONL, 1, 0);
    show_line_and_echo("password\n");
}

CASE(a_read_takes_one_line) {
    open_pair();
    type("first\nsecond\nthird");
    char bytes[3];
    show_bytes("part", bytes, read(slave, bytes, sizeof bytes));
    show_read(slave);
    show_read(slave);
    show_poll(slave);
    change_modes(ICANON, 0, 5, 0);
    show_read(slave);
}

CASE(raw_reads_follow_vmin_and_vtime) {
    open_pair();
    change_modes(ICANON | ECHO, 0, 0, 0);
    show_read(slave);
    change_modes(0, 0, 0, 1);
    show_read(slave);
    change_modes(0, 0, 4, 1);
    type("ab");
    show_read(slave);
    change_modes(0, 0, 4, 0);
    if (MUST(fork()) == 0) {
        type("ab");
        pause_milliseconds(30);
        type("cd");
        _exit(0);
    }
    show_read(slave);
    MUST(fcntl(slave, F_SETFL, O_NONBLOCK));
    show_read(slave);
}

CASE(the_short_modes_change_only_what_they_hold) {
    struct termios whole;
    struct termio part;
    open_pair();
    change_modes(0, EXTPROC, 1, 0);
    SHOW(ioctl(slave, TCGETA, &part));
    say("%x %x %x %x", part.c_iflag, part.c_oflag, part.c_cflag, part.c_lflag);
    show_bytes("characters", part.c_cc, sizeof part.c_cc);
    static const unsigned long commands[] = {TCSETA, TCSETAW, TCSETAF};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        part.c_lflag ^= ECHO;
        part.c_cc[VINTR]++;
        SHOW(ioctl(slave, commands[i], &part));
        MUST(tcgetattr(slave, &whole));
        say("%x %d %d", whole.c_lflag, whole.c_cc[VINTR], whole.c_cc[VSUSP]);
    }
    SHOW(ioctl(slave, TCGETA, bad_pointer()));
    SHOW(ioctl(slave, TCSETA, bad_pointer()));
    SHOW(ioctl(slave, TIOCGLCKTRMIOS, &whole));
    say("%x %d", whole.c_lflag, whole.c_cc[VINTR]);
}

CASE(output_is_laid_out) {
    open_pair();
    MUST(write(slave, "a\nb\r\tc", 6));
    show_screen();
    struct termios modes;
    MUST(tcgetattr(slave, &modes));
    modes.c_oflag |= XTABS;
    MUST(tcsetattr(slave, TCSADRAIN, &modes));
    MUST(write(slave, "\nab\tc", 5));
    show_screen();
    cfmakeraw(&modes);
    MUST(tcsetattr(slave, TCSAFLUSH, &modes));
    MUST(write(slave, "\n", 1));
    show_line_and_echo("\003");
    SHOW(tcdrain(slave));
    SHOW(tcflush(slave, TCIOFLUSH));
}

CASE(much_data_passes_both_ways) {
    open_pair();
    struct termios modes;
    MUST(tcgetattr(slave, &modes));
    cfmakeraw(&modes);
    MUST(tcsetattr(slave, TCSANOW, &modes));
    for (int to_slave = 0; to_slave < 2; to_slave++) {
        pid_t child = MUST(fork());
        if (child == 0) {
            send_pattern(to_slave ? master : slave, MEBIBYTE / 4);
            _exit(0);
        }
        long total = 0;
        for (char bytes[PAGE]; total < MEBIBYTE / 4;) {
            total += MUST(read(to_slave ? slave : master, bytes, sizeof bytes));
        }
        SHOW(total);
        show_exit(child);
    }
}

CASE(closing_one_side_shows_on_the_other) {
    open_pair();
    int set = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, master, &event));
    MUST(write(slave, "last", 4));
    MUST(close(slave));
    SHOW(epoll_wait(set, &event, 1, 5000));
    show_read(master);
    show_read(master);
    show_poll(master);
    slave = MUST(open(ptsname(master), O_RDWR | O_NOCTTY));
    show_poll(master);
    MUST(close(master));
    show_read(slave);
    SHOW(write(slave, "x", 1));
    show_poll(slave);
    SHOW(isatty(slave));
}

static void wait_for(int number) {
    sigset_t wanted = set_of(number);
    say("got %d", sigwaitinfo(&wanted, NULL));
}

static void receive_signals(void) {
    static const int signals[] = {SIGINT, SIGQUIT, SIGTSTP, SIGWINCH};
    CHECK(tcgetpgrp(slave) == getpid() && tcgetsid(slave) == getpid());
    CHECK(isatty(MUST(open("/dev/tty", O_RDWR))));
    for (int i = 0; i < 4; i++) {
        block(signals[i]);
    }
    for (int i = 0; i < 3; i++) {
        type((const char *[]){"lost\003", "\034", "\032"}[i]);
        wait_for(signals[i]);
    }
    struct winsize size = {.ws_row = 24, .ws_col = 100};
    MUST(ioctl(master, TIOCSWINSZ, &size));
    wait_for(SIGWINCH);
    MUST(ioctl(slave, TIOCGWINSZ, &size));
    SHOW(size.ws_col);
    type("kept\n");
    show_read(slave);
}

CASE(keys_and_resizing_signal_the_foreground) {
    open_pair();
    in_session(receive_signals);
}

static void run_background_job(int (*action)(void)) {
    pid_t job = MUST(fork());
    if (job == 0) {
        MUST(setpgid(0, 0));
        _exit(action() < 0 ? errno : 0);
    }
    int status;
    MUST(waitpid(job, &status, WUNTRACED));
    show_status(status);
    if (WIFSTOPPED(status)) {
        MUST(tcsetpgrp(slave, job));
        MUST(kill(job, SIGCONT));
        show_exit(job);
        block(SIGTTOU);
        MUST(tcsetpgrp(slave, getpgrp()));
        unblock(SIGTTOU);
    }
}

static int read_line(void) {
    char bytes[16];
    return (int)read(slave, bytes, sizeof bytes);
}

static int read_with_signal_blocked(void) {
    block(SIGTTIN);
    return read_line();
}

static int write_line(void) {
    return (int)write(slave, "x", 1);
}

static int take_foreground(void) {
    return tcsetpgrp(slave, getpgrp());
}

static void run_background_jobs(void) {
    type("line\n");
    run_background_job(read_with_signal_blocked);
    run_background_job(read_line);
    run_background_job(write_line);
    run_background_job(take_foreground);
    change_modes(0, TOSTOP, 1, 0);
    run_background_job(write_line);
    SHOW(tcsetpgrp(slave, getppid()));
    SHOW(tcsetpgrp(slave, -1));
}

CASE(background_jobs_stop_when_they_use_the_terminal) {
    open_pair();
    in_session(run_background_jobs);
}

static void outlive_the_master(void) {
    block(SIGHUP);
    MUST(close(master));
    wait_for(SIGHUP);
    SHOW(open("/dev/tty", O_RDWR));
}

static void take_terminal_by_opening(void) {
    MUST(setsid());
    SHOW(open("/dev/tty", O_RDWR));
    open_pair();
    SHOW(open("/dev/tty", O_RDWR));
    CHECK(tcgetpgrp(MUST(open(ptsname(master), O_RDWR))) == getpid());
    outlive_the_master();
}

CASE(a_leader_takes_a_terminal_by_opening_it_and_hears_it_hang_up) {
    run_in_child(take_terminal_by_opening);
}

static int report[2];

static void leave_a_job_behind(void) {
    block(SIGHUP);
    if (MUST(fork()) == 0) {
        sigset_t wanted = set_of(SIGHUP);
        char number = (char)('0' + sigwaitinfo(&wanted, NULL));
        MUST(write(report[1], &number, 1));
    }
}

CASE(the_foreground_hangs_up_when_its_leader_ends) {
    open_pair();
    MUST(pipe(report));
    in_session(leave_a_job_behind);
    show_read(report[0]);
    SHOW(tcgetsid(master));
}

static void show_events(void) {
    show_poll(master);
    show_read(master);
}

CASE(a_master_in_packet_mode_hears_of_events) {
    open_pair();
    int enabled = 1;
    SHOW(ioctl(master, TIOCPKT, &enabled));
    SHOW(ioctl(slave, TIOCPKT, &enabled));
    MUST(ioctl(master, TIOCGPKT, &enabled));
    SHOW(enabled);
    MUST(write(slave, "text", 4));
    show_read(master);
    for (int which = TCIFLUSH; which <= TCIOFLUSH; which++) {
        MUST(tcflush(slave, which));
        show_events();
    }
    MUST(tcflow(slave, TCOOFF));
    show_events();
    MUST(tcflow(slave, TCOON));
    show_events();
    struct termios modes;
    MUST(tcgetattr(slave, &modes));
    modes.c_iflag &= ~(tcflag_t)IXON;
    MUST(tcsetattr(slave, TCSANOW, &modes));
    show_events();
    MUST(ioctl(master, TIOCPKT, &(int){0}));
    MUST(write(slave, "text", 4));
    show_read(master);
}

CASE(a_slave_has_a_mode_and_an_owner) {
    open_pair();
    SHOW(fchmod(slave, 0640));
    say("%o", stat_path(ptsname(master)).st_mode);
    SHOW(chmod(ptsname(master), 0600));
    say("%o", stat_fd(slave).st_mode);
    SHOW(chmod(descriptor_path("/proc/self/fd", slave), 0622));
    say("%o", stat_fd(slave).st_mode);
    SHOW(fchown(slave, getuid(), getgid()));
    SHOW(chown(ptsname(master), 4001, 4002));
    CHECK(stat_fd(slave).st_uid == stat_path(ptsname(master)).st_uid);
    SHOW(stat_fd(slave).st_gid == 4002);
}

static void show_terminal_in_proc(void) {
    char text[1024] = "";
    MUST(read(MUST(open("/proc/self/stat", O_RDONLY)), text, sizeof text - 1));
    char *field = strrchr(text, ')') + strlen(") R");
    long numbers[5]; // the parent, group, session, terminal and foreground
    for (int i = 0; i < 5; i++) {
        numbers[i] = strtol(field, &field, 10);
    }
    SHOW(numbers[3] == (long)stat_fd(slave).st_rdev);
    SHOW(numbers[4] == getpgrp());
}

static void leave_terminal(void) {
    MUST(ioctl(slave, TIOCNOTTY));
    show_terminal_in_proc();
}

static void show_terminal_of_each(void) {
    show_terminal_in_proc();
    run_in_child(leave_terminal);
    run_in_child(show_terminal_in_proc);
}

CASE(proc_names_the_controlling_terminal) {
    open_pair();
    in_session(show_terminal_of_each);
    show_terminal_in_proc();
}
