// Linux AIO.
#include "harness.h"

#include <linux/aio_abi.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

static aio_context_t context;

static struct iocb request_for(int opcode, int fd, const void *bytes, size_t size, long offset) {
    return (struct iocb){.aio_data = (uint64_t)opcode + 100,
                         .aio_lio_opcode = (uint16_t)opcode,
                         .aio_fildes = (uint32_t)fd,
                         .aio_buf = (uintptr_t)bytes,
                         .aio_nbytes = size,
                         .aio_offset = offset};
}

static long submit(struct iocb request) {
    static struct iocb kept;
    kept = request;
    return syscall(SYS_io_submit, context, 1L, (struct iocb *[]){&kept});
}

static void *show_event(void *unused) {
    struct io_event event;
    MUST(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL));
    say("data %llu, result %lld", event.data, event.res);
    return unused;
}

static void run(struct iocb request) {
    MUST(submit(request));
    show_event(NULL);
}

CASE(requests_read_write_and_flush_a_file) {
    char bytes[8] = {0};
    struct iovec parts[] = {{bytes, 2}, {bytes + 4, 2}};
    int fd = open_new("file", "abcdef");
    SHOW(syscall(SYS_io_setup, 4, &context));
    run(request_for(IOCB_CMD_PWRITE, fd, "XY", 2, 5));
    run(request_for(IOCB_CMD_FSYNC, fd, NULL, 0, 0));
    run(request_for(IOCB_CMD_PREAD, fd, bytes, sizeof bytes, 0));
    run(request_for(IOCB_CMD_PREADV, fd, parts, 2, 3));
    run(request_for(IOCB_CMD_PWRITEV, fd, parts, 2, 7));
    run(request_for(IOCB_CMD_PREAD, fd, bad_pointer(), 1, 0));
    show_file("file");
    SHOW(lseek(fd, 0, SEEK_CUR));
    SHOW(syscall(SYS_io_destroy, context));
    SHOW(syscall(SYS_io_destroy, context));
}

static void submit_nothing(void) {
    SHOW(syscall(SYS_io_submit, context, 0L, NULL));
}

CASE(aio_checks_its_arguments) {
    struct io_event event;
    struct iocb finished = {0};
    make_file("file", "abc");
    int fd = MUST(open("file", O_RDONLY));
    SHOW(syscall(SYS_io_setup, 0, &context));
    SHOW(syscall(SYS_io_setup, 1, bad_pointer()));
    SHOW(syscall(SYS_io_setup, 1, &context));
    SHOW(syscall(SYS_io_setup, 1, &context));
    SHOW(submit(request_for(IOCB_CMD_PWRITE, fd, "x", 1, 0)));
    SHOW(submit(request_for(IOCB_CMD_PREAD, CLOSED_FD, &event, 1, 0)));
    SHOW(submit(request_for(IOCB_CMD_PREAD, fd, &event, 1, -1)));
    SHOW(submit(request_for(IOCB_CMD_NOOP, fd, NULL, 0, 0)));
    SHOW(syscall(SYS_io_cancel, context, &finished, &event));
    SHOW(syscall(SYS_io_getevents, context, 2L, 1L, &event, NULL));
    submit_nothing();
    run_in_child(submit_nothing);
}

CASE(an_event_wakes_its_waiter_and_counts_on_an_eventfd) {
    char byte;
    eventfd_t count = 0;
    struct iocb request = request_for(IOCB_CMD_PREAD, open_new("file", "a"), &byte, 1, 0);
    request.aio_flags = IOCB_FLAG_RESFD;
    request.aio_resfd = (uint32_t)MUST(eventfd(0, 0));
    MUST(syscall(SYS_io_setup, 1, &context));
    pthread_t waiter = start_thread(show_event, NULL);
    pause_milliseconds(10);
    MUST(submit(request));
    join_thread(waiter);
    SHOW(eventfd_read((int)request.aio_resfd, &count));
    SHOW(count);
}

CASE(a_wait_for_events_ends_with_its_timeout_or_a_signal) {
    struct io_event event;
    sigset_t nothing;
    sigemptyset(&nothing);
    struct iovec mask = {&nothing, sizeof(uint64_t)};
    MUST(syscall(SYS_io_setup, 1, &context));
    SHOW(
        syscall(SYS_io_getevents, context, 1L, 1L, &event, &(struct timespec){.tv_nsec = 1000000}));
    handle(SIGUSR1, count_signal, 0);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    SHOW(syscall(SYS_io_pgetevents, context, 1L, 1L, &event, NULL, &mask));
    SHOW(signals_seen);
    CHECK(is_blocked(SIGUSR1));
}
