/* Work that meets a neighbour's in the kernel's shared tables, and the neighbours themselves. */
#include "probe.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    WORD_COUNT = 8192,
    STACK_SIZE = 64 * 1024,
};

static uint32_t awaited[WORD_COUNT];
static uint32_t woken[WORD_COUNT];
static atomic_uint_fast64_t parked;
static int wait_command;

static void *park(void *word) {
    atomic_fetch_add(&parked, 1);
    for (;;) {
        syscall(SYS_futex, word, wait_command, 0, NULL);
    }
    return NULL;
}

/* Each waits on a word of its own, which lengthens the list in one bucket of a hash. */
static void park_crowd(int command) {
    pthread_attr_t attributes;
    require(crowd_size <= WORD_COUNT && pthread_attr_init(&attributes) == 0 &&
                pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0,
            "preparing threads");
    wait_command = command;
    for (uint64_t index = 0; index < crowd_size; index++) {
        pthread_t thread;
        require(pthread_create(&thread, &attributes, park, &awaited[index]) == 0, "pthread_create");
    }
    while (atomic_load(&parked) < crowd_size) {
        usleep(1000);
    }
}

static void park_privately(void) {
    park_crowd(FUTEX_WAIT_PRIVATE);
}

static void park_in_the_global_hash(void) {
    park_crowd(FUTEX_WAIT);
}

static void wake_private(uint64_t iteration) {
    uint32_t *word = &woken[scatter(iteration, WORD_COUNT)];
    require(syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1) == 0, "futex");
}

static void wake_shared(uint64_t iteration) {
    uint32_t *word = &woken[scatter(iteration, WORD_COUNT)];
    require(syscall(SYS_futex, word, FUTEX_WAKE, 1) == 0, "futex");
}

/* Each new name leaves a negative entry in the dentry cache. */
static void look_up_missing(uint64_t iteration) {
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s/missing-%lx-%ju", subject_path, (unsigned long)&status,
             (uintmax_t)iteration);
    require(stat(path, &status) < 0 && errno == ENOENT, "stat");
}

const struct operation neighbour_operations[] = {
    {"wake-private", wake_private, park_privately, NULL},
    {"wake-shared", wake_shared, park_in_the_global_hash, NULL},
    {"missing", look_up_missing, NULL, NULL},
    {0},
};
