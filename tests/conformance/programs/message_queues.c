// POSIX message queues.
#include "harness.h"

#include <mqueue.h>
#include <stdio.h>

static char name[64];

static mqd_t make_queue(int flags) {
    (void)snprintf(name, sizeof name, "/liteshield-conformance-%d", getpid());
    return MUST(mq_open(name, O_RDWR | O_CREAT | O_EXCL | flags, 0600,
                        &(struct mq_attr){.mq_maxmsg = 3, .mq_msgsize = 16}));
}

static void show_next(mqd_t queue) {
    char bytes[16];
    unsigned priority = 0;
    show_bytes("received", bytes, mq_receive(queue, bytes, sizeof bytes, &priority));
    SHOW(priority);
}

CASE(messages_leave_by_priority) {
    mqd_t queue = make_queue(O_NONBLOCK);
    mqd_t reader = MUST(mq_open(name, O_RDONLY));
    SHOW(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, NULL));
    MUST(mq_unlink(name));
    SHOW(mq_unlink(name));
    SHOW(mq_open(name, O_RDWR));
    show_poll(queue);
    SHOW(mq_send(reader, "no", 2, 0));
    SHOW(mq_send(queue, "much too long for it", 20, 0));
    for (unsigned i = 0; i < 4; i++) {
        SHOW(mq_send(queue, &"abcd"[i], 1, i > 0));
    }
    show_poll(queue);
    struct mq_attr attributes;
    MUST(syscall(SYS_mq_getsetattr, queue, NULL, &attributes));
    say("%lo %ld %ld", attributes.mq_flags, attributes.mq_maxmsg, attributes.mq_curmsgs);
    for (int i = 0; i < 4; i++) {
        show_next(i < 3 ? reader : queue);
    }
}

CASE(both_sides_wait_until_a_time) {
    mqd_t queue = make_queue(0);
    MUST(mq_unlink(name));
    char bytes[16];
    struct timespec soon;
    MUST(clock_gettime(CLOCK_REALTIME, &soon));
    SHOW(mq_timedreceive(queue, bytes, sizeof bytes, NULL, &soon));
    for (int i = 0; i < 4; i++) {
        SHOW(mq_timedsend(queue, "x", 1, 0, &soon));
    }
    pid_t child = MUST(fork());
    for (int i = 0; i < 50; i++) {
        MUST(child == 0 ? mq_send(queue, "y", 1, 0) : mq_receive(queue, bytes, sizeof bytes, NULL));
    }
    if (child == 0) {
        _exit(0);
    }
    show_exit(child);
}

CASE(the_first_message_notifies_once) {
    mqd_t queue = make_queue(0);
    MUST(mq_unlink(name));
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 7};
    block(SIGUSR1);
    SHOW(mq_notify(queue, &event));
    SHOW(mq_notify(queue, &event));
    MUST(mq_send(queue, "x", 1, 0));
    sigset_t wanted = set_of(SIGUSR1);
    siginfo_t info;
    SHOW(sigwaitinfo(&wanted, &info));
    say("%d %d", info.si_code, info.si_value.sival_int);
    SHOW(mq_notify(queue, &event));
}

CASE(a_queue_reads_as_a_line_about_its_state) {
    mqd_t queue = make_queue(0);
    MUST(mq_unlink(name));
    MUST(mq_send(queue, "hello", 5, 0));
    char line[128];
    show_bytes("start", line, read(queue, line, 8));
    show_bytes("rest", line, read(queue, line, sizeof line));
    SHOW(read(queue, line, sizeof line));
    SHOW(lseek(queue, 0, SEEK_SET));
    show_bytes("again", line, read(queue, line, sizeof line));
}

static void write_value(union sigval value) {
    MUST(write(value.sival_int, "called", 6));
}

CASE(a_thread_is_notified_unless_that_is_withdrawn) {
    mqd_t queue = make_queue(0);
    int ends[2];
    MUST(mq_unlink(name));
    MUST(pipe(ends));
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = write_value,
                             .sigev_value.sival_int = CLOSED_FD};
    SHOW(mq_notify(queue, &event));
    SHOW(mq_notify(queue, &event));
    SHOW(mq_notify(queue, NULL));
    event.sigev_value.sival_int = ends[1];
    SHOW(mq_notify(queue, &event));
    MUST(mq_send(queue, "x", 1, 0));
    show_read(ends[0]);
}
