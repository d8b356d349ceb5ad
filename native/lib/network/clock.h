#pragma once

#include <stdint.h>
#include <time.h>

/* Finer than `events_now_millis`, by which a socket's timeout could end early. */
static inline int64_t now_millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* As a timeout for epoll_wait. */
static inline int millis_until(int64_t deadline) {
    int64_t left = deadline - now_millis();
    return left > 0 ? (int)left : 0;
}
