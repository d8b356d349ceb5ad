/* The epoll set that core and net each sleep in. An event's tag says whose it is. */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

struct event_tag {
    uint32_t source; /* the service's own enumeration */
    uint32_t index;
};

extern int event_set;

/* Returns 0 or -errno. */
int events_control(int operation, int fd, uint32_t events, struct event_tag tag);

/* These are for set-up, and fail the sandbox on error. */
void events_create(void);
void events_must_watch(int fd, uint32_t events, struct event_tag tag);
void events_watch_if_open(int fd, uint32_t source);

/* By a coarse clock, which never needs a host call. */
int64_t events_now_millis(void);

/* The shorter of two timeouts for epoll_wait, where -1 is none. */
int events_sooner(int first, int second);

static inline struct event_tag event_tag_of(const struct epoll_event *event) {
    return (struct event_tag){(uint32_t)(event->data.u64 >> 32), (uint32_t)event->data.u64};
}
