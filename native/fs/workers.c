/*
 * Threads that wait for the disk, so that one guest's fsync or fallocate does not stall every other
 * request. They start before the filter is installed, which therefore needs no call to create them.
 */
#include "fs/workers.h"

#include "fs/plugins.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    WORKER_COUNT = 2,
    WORKER_STACK_SIZE = 256 * 1024,
    QUEUE_SIZE = MAX_THREADS,
};

/*
 * The handle is a copy. An honest guest keeps the file open until the reply; one that closes it
 * early makes the worker act on some other file of its own, or none.
 */
struct job {
    struct call call;
    struct handle handle;
    long (*run)(struct call *call, struct handle *handle);
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_queued = PTHREAD_COND_INITIALIZER;
static sem_t started;
static struct job queue[QUEUE_SIZE];
static size_t first;
static size_t count;

static struct job take_job(void) {
    pthread_mutex_lock(&lock);
    while (count == 0) {
        pthread_cond_wait(&job_queued, &lock);
    }
    struct job job = queue[first];
    count--;
    first = count ? (first + 1) % QUEUE_SIZE : 0;
    pthread_mutex_unlock(&lock);
    return job;
}

static _Noreturn void work(void) {
    for (;;) {
        struct job job = take_job();
        call_finish_and_wake(&job.call, job.run(&job.call, &job.handle));
    }
}

long workers_run(struct call *call, const struct handle *handle,
                 long (*job)(struct call *call, struct handle *handle)) {
    if (handle->mount && is_plugin(handle->mount)) {
        struct handle copy = *handle;
        return job(call, &copy); /* A plugin has a thread of its own. */
    }
    pthread_mutex_lock(&lock);
    call->deferred = count < QUEUE_SIZE;
    if (call->deferred) {
        queue[(first + count++) % QUEUE_SIZE] = (struct job){*call, *handle, job};
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&job_queued);
    return call->deferred ? 0 : -EAGAIN;
}

static void *run_thread(void *function) {
    sem_post(&started);
    ((void (*)(void))function)();
    return NULL;
}

void threads_start(void (*function)(void)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
    sem_init(&started, 0, 0);
    pthread_t thread;
    errno = pthread_create(&thread, &attributes, run_thread, (void *)function);
    must(errno ? -1 : 0, "start a thread");
    sem_wait(&started); /* Its own start-up makes calls that the filter forbids. */
}

void workers_start(void) {
    bool writes = plan_has_writable_mount(plan) || plan_has_writable_volume(plan);
    for (int i = 0; i < WORKER_COUNT && writes; i++) {
        threads_start(work);
    }
}
