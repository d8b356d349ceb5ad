/*
 * The service's threads, and the lock that they share.
 *
 * All of fs runs under that one lock, so its tables need no other. A thread gives the lock up only
 * to wait for a file, as turns.h describes.
 */
#pragma once

#include <pthread.h>

enum {
    SERVING_THREAD_COUNT = 12 /* with the main one, and without one more for each plugin */
};

/* These three are for set-up: the filter allows none of the calls that start a thread. */
void threads_start(void (*function)(void));

/* Starts the serving threads in the background. */
void threads_start_serving(void (*function)(void));

/* Returns once every thread has got through the calls of its own start. */
void threads_await_start(void);

void lock_take(void);
void lock_release(void);

/* pthread_cond_wait, with the lock. */
void lock_await(pthread_cond_t *condition);
