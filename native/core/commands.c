#include "core/commands.h"

#include "core/service.h"
#include "ipc/channel.h"
#include "lib/service/events.h"

#include <errno.h>
#include <unistd.h>

static const struct event_tag tag = {.source = CORE_EVENT_COMMANDS};
static uint32_t watched = EPOLLIN;

void commands_setup(void) {
    events_watch_if_open(plan->commands.socket_fd, CORE_EVENT_COMMANDS);
    events_watch_if_open(plan->commands.owner_fd, INIT_EVENT_HANG_UP);
}

static bool take_in(struct wakeups *wakeups) {
    struct span space = ring_writable(COMMANDS_GUEST_ENDPOINT, RING_SIZE, 0);
    ssize_t count = space.size ? read(plan->commands.socket_fd, space.bytes, space.size) : -1;
    if (count > 0) {
        ring_publish(COMMANDS_GUEST_ENDPOINT, (uint32_t)count, wakeups);
    }
    return count > 0 || !space.size || (count < 0 && errno == EAGAIN);
}

static void send_out(struct wakeups *wakeups) {
    struct span data = ring_readable(COMMANDS_CORE_ENDPOINT, 0);
    ssize_t count = data.size ? write(plan->commands.socket_fd, data.bytes, data.size) : 0;
    if (count > 0) {
        ring_consume(COMMANDS_CORE_ENDPOINT, (uint32_t)count, wakeups);
    }
}

/* The housekeeper wakes core after it has changed either ring. */
static void watch_what_can_move(void) {
    uint32_t wanted = ring_used(COMMANDS_GUEST_ENDPOINT) < RING_SIZE ? EPOLLIN : 0;
    if (ring_readable(COMMANDS_CORE_ENDPOINT, 0).size > 0) {
        wanted |= EPOLLOUT;
    }
    if (wanted != watched) {
        watched = wanted;
        events_control(EPOLL_CTL_MOD, plan->commands.socket_fd, wanted, tag);
    }
}

bool commands_relay(uint32_t events) {
    if (!plan->commands.is_set) {
        return true;
    }
    struct wakeups wakeups = {0};
    if (events & (EPOLLHUP | EPOLLERR) || (events & EPOLLIN && !take_in(&wakeups))) {
        return false;
    }
    send_out(&wakeups);
    watch_what_can_move();
    wakeups_deliver(&wakeups);
    return true;
}
