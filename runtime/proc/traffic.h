/* Counts reads and writes for /proc/PID/io. Each thread has counters that it alone changes. */
#pragma once

#include "tables.h"
#include "thread.h"

/* These three return the call's result. */
static inline long traffic_count(struct transfer_count *count, long result) {
    count->calls++;
    count->bytes += result > 0 ? (uint64_t)result : 0;
    return result;
}

static inline long traffic_count_read(long result) {
    return traffic_count(&current_thread()->record->traffic.read, result);
}

static inline long traffic_count_write(long result) {
    return traffic_count(&current_thread()->record->traffic.written, result);
}

static inline void traffic_add(struct traffic *sum, const struct traffic *part) {
    sum->read.calls += part->read.calls;
    sum->read.bytes += part->read.bytes;
    sum->written.calls += part->written.calls;
    sum->written.bytes += part->written.bytes;
}
