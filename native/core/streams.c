#include "core/streams.h"

#include "core/service.h"
#include "handlers.h"
#include "ipc/channel.h"
#include "ipc/protocol.h"
#include "lib/confine/fail.h"
#include "lib/service/events.h"
#include "lib/service/standard_error.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum {
    STREAM_EVENTS = EPOLLIN | EPOLLOUT | EPOLLRDHUP
};

/* A second, level-triggered set that is only ever asked and never slept in. */
static int probe_set;

static struct stream {
    bool closed; /* Its number may now be something else's. */
    bool registered;
    bool always_ready;
    int fd;
    uint32_t awaited;
} streams[MAX_CALLER_STREAMS];

static int stream_count;

void streams_setup(void) {
    stream_count = plan_stream_count(plan);
    for (int index = 0; index < stream_count; index++) {
        streams[index].fd = plan_stream_descriptor(plan, index);
    }
    probe_set = (int)must(epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
}

static bool is_stream(int64_t guest_stream) {
    return guest_stream >= 0 && guest_stream < stream_count && !streams[guest_stream].closed;
}

static struct event_tag tag_of(const struct stream *stream) {
    return (struct event_tag){CORE_EVENT_STREAM_READY, (uint32_t)(stream - streams)};
}

/* Left until a guest polls, because a watched pipe is slower to read and write. */
static void register_stream(struct stream *stream) {
    int fd = stream->fd;
    struct epoll_event event = {.events = STREAM_EVENTS, .data.fd = fd};
    stream->registered = true;
    stream->always_ready = epoll_ctl(probe_set, EPOLL_CTL_ADD, fd, &event) < 0 ||
                           events_control(EPOLL_CTL_ADD, fd, EPOLLONESHOT, tag_of(stream)) < 0;
}

static uint32_t current_events(int fd) {
    struct epoll_event events[MAX_CALLER_STREAMS];
    int count = epoll_wait(probe_set, events, MAX_CALLER_STREAMS, 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == fd) {
            return events[i].events;
        }
    }
    return 0;
}

/* Returns what is ready now, and arranges to raise the stream's endpoint for what is not. */
long handle_core_poll_stream(struct call *call, struct core_poll_stream_arguments guest) {
    (void)call;
    if (!is_stream(guest.stream)) {
        return -EBADF;
    }
    struct stream *stream = &streams[guest.stream];
    if (!stream->registered) {
        register_stream(stream);
    }
    if (stream->always_ready) {
        return EPOLLIN | EPOLLOUT;
    }
    uint32_t ready = current_events(stream->fd);
    if (!(ready & (EPOLLHUP | EPOLLERR))) {
        stream->awaited |= (uint32_t)guest.events & STREAM_EVENTS & ~ready;
        events_control(EPOLL_CTL_MOD, stream->fd, stream->awaited | EPOLLONESHOT, tag_of(stream));
    }
    return ready;
}

void streams_handle_ready(uint32_t stream) {
    streams[stream].awaited = 0;
    endpoint_raise_now(FIRST_STREAM_ENDPOINT + 2 * stream);
}

static void close_stream(struct stream *stream) {
    int fd = stream->fd;
    /* The caller may share the description, which would then stay in the sets. */
    if (stream->registered) {
        epoll_ctl(probe_set, EPOLL_CTL_DEL, fd, NULL);
        events_control(EPOLL_CTL_DEL, fd, 0, tag_of(stream));
    }
    if (fd == STDERR_FILENO) {
        standard_error_start_watch();
    }
    stream->closed = true;
    close(fd);
}

void streams_close_unused(void) {
    uint8_t guest_closed = atomic_load(&shared->core.closed_streams);
    for (int index = 0; index < stream_count; index++) {
        if (guest_closed >> index & 1 && !streams[index].closed) {
            close_stream(&streams[index]);
        }
    }
}

long handle_core_stat_stream(struct call *call, struct core_stat_stream_arguments guest) {
    struct statx host;
    if (!is_stream(guest.stream)) {
        return -EBADF;
    }
    if (statx(streams[guest.stream].fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &host) < 0) {
        return -errno;
    }
    struct file_status status = file_status_from_statx(&host);
    memcpy(call->guest_buffer, &status, sizeof status);
    return 0;
}

long handle_core_control_terminal(struct call *call, struct core_control_terminal_arguments guest) {
    static const int64_t commands[] = {TCGETS, TCSETS, TCSETSF, TCFLSH, TIOCGWINSZ, FIONREAD};
    bool known = false;
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        known |= guest.command == commands[i];
    }
    bool is_permitted = guest.stream < STREAM_COUNT || guest.command == FIONREAD;
    if (!is_stream(guest.stream) || !known || !is_permitted) {
        return -ENOTTY;
    }
    _Alignas(8) char argument[KERNEL_TERMIOS_SIZE];
    memcpy(argument, call->guest_buffer, sizeof argument);
    /* TCSETSF itself waits for output to drain, which a paused terminal never lets happen. */
    int fd = streams[guest.stream].fd;
    bool flushes = guest.command == TCSETSF || guest.command == TCFLSH;
    unsigned long command = guest.command == TCSETSF ? TCSETS : (unsigned long)guest.command;
    if ((flushes && ioctl(fd, TCFLSH, TCIFLUSH) < 0) ||
        (command != TCFLSH && ioctl(fd, command, argument) < 0)) {
        return -errno;
    }
    memcpy(call->guest_buffer, argument, sizeof argument);
    return 0;
}
