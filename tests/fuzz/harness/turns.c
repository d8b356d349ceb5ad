#include "turns.h"

#include "isolation.h"
#include "racing.h"

#include "lib/service/events.h"
#include "lib/service/service.h"

#include <linux/seccomp.h>
#include <sys/param.h>
#include <time.h>

enum {
    MAX_BUSY_TURNS = 5000,
    MAX_LATENESS_MILLIS = 8000,
};

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
int __real_epoll_wait(int set, struct epoll_event *events, int capacity, int timeout);
int __wrap_epoll_wait(int set, struct epoll_event *events, int capacity, int timeout);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
void __wrap_keep_only_descriptors(const int *kept, size_t count);
// NOLINTEND(bugprone-reserved-identifier)

static const struct player *player;
static struct steps steps;
static int64_t clock_millis = 1000;

void turns_pass_time(int64_t millis) {
    clock_millis += millis;
}

static void take_turn(int timeout) {
    static bool has_ended;
    static int64_t lateness; /* It grows, so that a minute of retries takes few turns. */
    struct input step;
    racing_end_turn();
    player->check();
    if (steps_next(&steps, &step)) {
        const struct input whole = step;
        player->take_step(&step);
        racing_begin_turn(whole);
    } else if (!has_ended) {
        has_ended = true;
        player->end_workload();
    } else {
        expect(timeout > 0, "the service ends after the workload");
        turns_pass_time(timeout + lateness);
        lateness = MIN(2 * lateness + 1, MAX_LATENESS_MILLIS);
    }
}

bool turns_take_if_idle(int ready_count, int timeout) {
    static int busy_turns;
    if (ready_count != 0 || timeout == 0) {
        expect(++busy_turns < MAX_BUSY_TURNS, "the service comes to rest");
        return false;
    }
    busy_turns = 0;
    take_turn(timeout);
    return true;
}

int __wrap_epoll_wait(int set, struct epoll_event *events, int capacity, int timeout) {
    int count = __real_epoll_wait(set, events, capacity, 0);
    if (set != event_set || !turns_take_if_idle(count, timeout)) {
        return count;
    }
    return __real_epoll_wait(set, events, capacity, 0);
}

/* libFuzzer's own clock is in the C++ library, which this does not reach. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    (void)clock;
    *now = (struct timespec){clock_millis / 1000, clock_millis % 1000 * 1000 * 1000};
    return 0;
}

void __wrap_keep_only_descriptors(const int *kept, size_t count) {
    (void)kept;
    (void)count;
}

int turns_play(const struct player *chosen, unsigned long namespaces, const uint8_t *data,
               size_t size) {
    pid_t child = child_start(namespaces);
    if (child == 0) {
        struct input first = {data, 0};
        player = chosen;
        steps = (struct steps){.rest = {data, size}};
        steps_next(&steps, &first);
        map_shared_memory();
        racing_begin_input(first);
        player->start((uint8_t)input_number(&first, 1));
    }
    return child_wait(child);
}

struct plan *turns_plan(void) {
    static struct sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    static struct plan own = {
        .workdir = "/",
        .network_mode = NETWORK_PROXY,
        .network_origin = "the harness",
        .workload = "workload",
        .digest = "digest",
        .operations = UINT64_MAX,
        .filters = {[ROLE_CORE] = {1, &allow_all},
                    [ROLE_NET] = {1, &allow_all},
                    [ROLE_NAT] = {1, &allow_all},
                    [ROLE_BROKER] = {1, &allow_all}},
        .debugger_fd = -1,
        .events_fd = -1,
        .manager = {.core_fd = -1, .net_fd = -1, .beacon_fd = -1},
        .commands = {.socket_fd = -1, .notices_fd = -1, .owner_fd = -1},
        .peer_socket.shared_fd = -1,
        .join.lifeline_fd = -1,
        .container.binder_fd = -1,
    };
    plan = &own;
    return &own;
}
