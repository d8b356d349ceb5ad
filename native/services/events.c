#include "services/events.h"

#include "confine/fail.h"

#include <errno.h>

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
