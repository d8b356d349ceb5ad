#include "fs/threads.h"

#include "fs/capabilities.h"
#include "fs/file_access.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    STACK_SIZE = 512 * 1024,
    EXPECTED_DESCRIPTORS = 1000,
};

/* It is held for moments, so a thread that finds it taken tries a few times before it sleeps. */
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

static sem_t all_started;
static _Atomic unsigned starting_count = 1; /* The main thread is one, until it waits. */

static void (*serve)(void);

void lock_take(void) {
    pthread_mutex_lock(&lock);
}

void lock_release(void) {
    pthread_mutex_unlock(&lock);
}

void lock_await(pthread_cond_t *condition) {
    pthread_cond_wait(condition, &lock);
}

static void note_started(void) {
    if (--starting_count == 0) {
        sem_post(&all_started);
    }
}

static void create_thread(void *(*routine)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t thread;
    starting_count++;
    errno = pthread_create(&thread, &attributes, routine, argument);
    must(errno ? -1 : 0, "start a thread");
}

static void *run_thread(void *function) {
    note_started();
    ((void (*)(void))function)();
    return NULL;
}

void threads_start(void (*function)(void)) {
    create_thread(run_thread, (void *)function);
}

/* The others inherit this thread's name, capabilities and Landlock domain. */
static void *start_the_others(void *unused) {
    (void)unused;
    must(prctl(PR_SET_NAME, "liteshield-fs"), "name a thread");
    capabilities_drop();
    file_access_restrict();
    for (size_t count = 2; count < SERVING_THREAD_COUNT + plan->plugin_count; count++) {
        threads_start(serve);
    }
    return run_thread((void *)serve);
}

/* Once threads share the table, each doubling of it waits milliseconds for the kernel. */
static void grow_descriptor_table(void) {
    long highest = sysconf(_SC_OPEN_MAX) - 1;
    int fd = fcntl(STDERR_FILENO, F_DUPFD,
                   highest < EXPECTED_DESCRIPTORS ? highest : EXPECTED_DESCRIPTORS);
    if (fd >= 0) {
        close(fd);
    }
}

void threads_start_serving(void (*function)(void)) {
    serve = function;
    sem_init(&all_started, 0, 0);
    mallopt(M_ARENA_MAX, 1); /* A second heap would need calls that the filter forbids. */
    grow_descriptor_table();
    create_thread(start_the_others, NULL);
}

void threads_await_start(void) {
    note_started();
    sem_wait(&all_started);
}
