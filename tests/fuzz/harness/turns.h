/*
 * Runs core or net, and what surrounds it, in one thread, so that an input always has the same
 * effect. The linker redirects three calls: the harness has its turn whenever the service would
 * sleep in epoll_wait, clock_gettime gives a time that only the harness moves, and
 * keep_only_descriptors leaves the harness's descriptors open.
 */
#pragma once

#include "steps.h"

#include "lib/plan/plan.h"

struct player {
    /* Sets the service up under the plan that `choice` stands for, and runs it. */
    void (*start)(uint8_t choice);
    void (*take_step)(struct input *step);
    void (*check)(void); /* before each turn */
    void (*end_workload)(void);
};

/* Plays one input in a child with these namespaces, and returns the service's exit status. */
int turns_play(const struct player *chosen, unsigned long namespaces, const uint8_t *data,
               size_t size);

/* For a service that sleeps in another call. Returns whether the harness has had its turn. */
bool turns_take_if_idle(int ready_count, int timeout);

void turns_pass_time(int64_t millis);

/* A plan without descriptors whose filters allow everything, since the sanitisers make host calls.
 */
struct plan *turns_plan(void);
