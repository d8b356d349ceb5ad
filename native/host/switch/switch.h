/*
 * The outside network for processes that hold real sockets in a network namespace of their own:
 * those of `engine: host`, and containers. docs/internals/network.md describes the design.
 *
 * The calling process stays in the host's network namespace, gets the workload's socket calls as
 * seccomp notifications, and sleeps on `event_set`, whose sources below SWITCH_EVENT_COUNT are
 * ours. One thread runs all of this, and never waits for a peer.
 */
#pragma once

#include "lib/service/events.h"
#include "lib/service/service.h"

#include <linux/seccomp.h>

enum switch_event {
    SWITCH_EVENT_AWAITED = 32, /* The lower ones are those of `enum net_event`. */
    SWITCH_EVENT_PRIVATE_CLIENT,
    SWITCH_EVENT_GATEWAY,
    SWITCH_EVENT_QUERY,
    SWITCH_EVENT_RESOLVER_CLIENT,
    SWITCH_EVENT_LOCAL_CLIENT,
    SWITCH_EVENT_COUNT,
};

struct switch_setup {
    int network_fd; /* the workload's network namespace */
    int procfs;     /* one in which notifications' thread IDs hold */
    const struct net_setup *net;
    bool is_fenced;      /* Landlock keeps the workload from binding and connecting TCP sockets */
    bool shares_network; /* It has joined another sandbox's namespace, which is set up already. */
};

static inline bool plan_switches_sockets(const struct plan *source) {
    return source->network_mode == NETWORK_SWITCH;
}

/* Takes every capability in the user namespace that owns the workload's. Starts two threads. */
void switch_prepare(const struct switch_setup *setup);

/* Those that the process must keep afterwards. */
uint64_t switch_capabilities(void);

/* Takes connect, bind, listen, getsockname or getpeername, and answers it now or later. */
void switch_take_call(int listener, const struct seccomp_notif *notification);

void switch_handle_event(struct event_tag tag, uint32_t events);

/* To be called before each sleep. Returns the milliseconds until it must run again, or -1. */
int switch_serve(void);

/* Once the workload has ended: whether what it wrote is delivered, or nobody takes it. */
bool switch_has_drained(void);
