/* The first version of Linux's struct sched_attr, which older C libraries lack. */
#pragma once

#include <stdint.h>

struct scheduling_attributes {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t deadline_times[3];
};
