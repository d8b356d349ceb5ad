#include "host/init/terminal.h"

#include "lib/confine/fail.h"
#include "lib/service/events.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <asm/termbits.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    RELAY_SIZE = 4096
};

/* One direction. Bytes wait here only while the other end takes none. */
struct flow {
    char bytes[RELAY_SIZE];
    size_t start;
    size_t end;
};

static int outer = -1; /* the caller's terminal */
static int master = -1;
static int slave = -1;
static bool is_raw; /* and so in the foreground */
static struct termios callers_modes;
static struct flow typed;
static struct flow shown;

static void copy_size(void) {
    struct winsize size;
    if (ioctl(outer, TIOCGWINSZ, &size) == 0) {
        ioctl(master, TIOCSWINSZ, &size);
    }
}

static void make_raw(void) {
    if (is_raw || ioctl(outer, TCGETS, &callers_modes) < 0) {
        return;
    }
    struct termios raw = callers_modes;
    raw.c_iflag &= ~(tcflag_t)(IGNBRK | BRKINT | PARMRK | ISTRIP | INLCR | IGNCR | ICRNL | IXON);
    raw.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ICANON | ISIG | IEXTEN);
    raw.c_oflag &= ~(tcflag_t)OPOST;
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    is_raw = ioctl(outer, TCSETS, &raw) == 0;
}

void terminal_open(const struct terminal_setup *setup, uint32_t source) {
    outer = setup->fd;
    if (outer < 0) {
        return;
    }
    master = (int)must(open("/dev/ptmx", O_RDWR | O_NONBLOCK | O_NOCTTY), "create a terminal");
    must(ioctl(master, TIOCSPTLCK, &(int){0}), "create a terminal");
    slave = (int)must(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY), "create a terminal");
    must(ioctl(slave, TIOCSCTTY, 0), "give the workload its terminal");
    if (plan->identities.count > 0) {
        must(fchown(slave, plan->identities.list[0].uid, -1), "give the workload its terminal");
    }
    if (!setup->starts_in_background) { /* or else the modes are those of the shell's prompt */
        make_raw();
        must(ioctl(slave, TCSETS, &callers_modes), "set the terminal's modes");
    }
    copy_size();
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        must(setup->is_relayed[fd] ? dup2(slave, fd) : 0, "give the workload its terminal");
    }
    events_must_watch(outer, EPOLLIN | EPOLLOUT | EPOLLET, (struct event_tag){.source = source});
    events_must_watch(master, EPOLLIN | EPOLLOUT | EPOLLET, (struct event_tag){.source = source});
}

int *terminal_list_descriptors(int *list) {
    *list++ = outer;
    *list++ = master;
    *list++ = slave;
    return list;
}

void terminal_take_foreground(void) {
    if (slave >= 0) {
        must(ioctl(slave, TIOCSPGRP, &(pid_t){FIRST_CHILD_PID}),
             "put the workload in the foreground");
    }
}

/* Moves bytes until one end would block. What an end that has gone away cannot take is dropped. */
static void pump(struct flow *flow, int from, int to) {
    for (;;) {
        if (flow->start == flow->end) {
            ssize_t count = read(from, flow->bytes, sizeof flow->bytes);
            if (count <= 0) {
                return;
            }
            flow->start = 0;
            flow->end = (size_t)count;
        }
        ssize_t written = write(to, flow->bytes + flow->start, flow->end - flow->start);
        if (written < 0 && errno == EAGAIN) {
            return;
        }
        flow->start = written < 0 ? flow->end : flow->start + (size_t)written;
    }
}

/* Only the launcher is in the caller's session. It answers with FORWARD_IN_FOREGROUND, or not. */
static void ask_for_foreground(void) {
    report_send(&(struct report_details){.kind = REPORT_READS_TERMINAL});
}

/* The caller's terminal is gone, so the workload's goes too. Its readers would wait for ever. */
static void hang_up(void) {
    close(outer);
    close(master);
    outer = master = -1;
    is_raw = false;
}

void terminal_relay(void) {
    int waiting = 0;
    if (master < 0) {
        return;
    }
    if (ioctl(outer, FIONREAD, &waiting) < 0 && errno == EIO) {
        hang_up();
        return;
    }
    if (is_raw) {
        pump(&typed, outer, master);
    } else if (waiting > 0) {
        ask_for_foreground(); /* A shell's `fg` sends no signal to a job that is running. */
    }
    pump(&shown, master, outer);
}

bool terminal_follow_signal(int number) {
    if (master < 0) {
        return false;
    }
    copy_size();
    if (number == SIGCONT) {
        ask_for_foreground();
    } else if (number == FORWARD_IN_FOREGROUND) {
        make_raw();
        terminal_relay();
    }
    return number == SIGWINCH || number == FORWARD_IN_FOREGROUND;
}

int terminal_foreground_group(void) {
    pid_t group = 0;
    return master >= 0 && ioctl(master, TIOCGPGRP, &group) == 0 ? group : 0;
}

void terminal_release(void) {
    if (master >= 0) {
        ioctl(outer, FIONBIO, &(int){0});
        pump(&shown, master, outer);
        ioctl(outer, FIONBIO, &(int){1});
    }
    if (is_raw) {
        ioctl(outer, TCSETS, &callers_modes);
        is_raw = false;
    }
}
