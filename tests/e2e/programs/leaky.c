// Keeps memory on the stacks of busy and sleeping threads, and loses as many bytes as it is told.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREADS = 4
};

static atomic_int started;

static void *hold(void *is_busy) {
    char *volatile held = malloc(100);
    started++;
    while (held) {
        if (!is_busy) {
            sleep(100);
        }
    }
    return NULL;
}

static void *lose(void *size) {
    return malloc((size_t)size) ? NULL : size; // NOLINT(clang-analyzer-unix.Malloc): on purpose
}

int main(int count, char **arguments) {
    pthread_t thread;
    for (long i = 0; i < THREADS; i++) {
        pthread_create(&thread, NULL, hold, (void *)(i % 2));
    }
    while (started < THREADS) {
        usleep(1000);
    }
    if (count > 1) {
        pthread_create(&thread, NULL, lose, (void *)strtol(arguments[1], NULL, 10));
        pthread_join(thread, NULL);
    }
    return 0;
}
