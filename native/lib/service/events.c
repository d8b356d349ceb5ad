#include "lib/service/events.h"

#include "lib/confine/fail.h"

#include <errno.h>
#include <time.h>

int event_set = -1;

int events_control(int operation, int fd, uint32_t events, struct event_tag tag) {
    struct epoll_event event = {
        .events = events,
        .data.u64 = (uint64_t)tag.source << 32 | tag.index,
    };
    return epoll_ctl(event_set, operation, fd, &event) < 0 ? -errno : 0;
}

void events_create(void) {
    event_set = (int)must(epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
}

void events_must_watch(int fd, uint32_t events, struct event_tag tag) {
    must(events_control(EPOLL_CTL_ADD, fd, events, tag), "watch a descriptor");
}

void events_watch_if_open(int fd, uint32_t source) {
    if (fd >= 0) {
        events_must_watch(fd, EPOLLIN, (struct event_tag){.source = source});
    }
}

int64_t events_now_millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int events_sooner(int first, int second) {
    return first >= 0 && (second < 0 || first < second) ? first : second;
}
