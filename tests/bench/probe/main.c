/* Times work from inside a sandbox, so that the sandbox's own start is no part of the figure.
 *
 *   probe repeat OPERATION PATH CROWD   repeats one operation, after a warm-up
 *   probe run SCRIPT [CHECK]            runs a shell script once, and at the end another, untimed
 *   probe idle                          prints "waiting" and sleeps until standard input ends
 *   probe accept PORT                   the same, while it takes the clients of `connect`
 *
 * The first two print "ready", wait for a byte of input, work, print "N operations in T ns", and
 * clean up once the input ends. The caller reads the CPU time in the two pauses.
 */
#include "probe.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    WARM_UP_NANOSECONDS = 50 * 1000 * 1000,
    MEASURED_NANOSECONDS = 300 * 1000 * 1000,
    BATCH_NANOSECONDS = 1000 * 1000,
};

struct timing {
    uint64_t iterations;
    uint64_t nanoseconds;
};

const char *subject_path;
uint64_t crowd_size;

void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "probe: wrong result from %s (last error: %s)\n", what, strerror(errno));
        exit(EXIT_FAILURE);
    }
}

void require_clean_exit(pid_t child) {
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "a child");
}

static uint64_t now(void) {
    struct timespec time;
    require(clock_gettime(CLOCK_MONOTONIC, &time) == 0, "clock_gettime");
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Returns false at the end of the input. */
static bool pause_for_caller(void) {
    char byte;
    require(fflush(stdout) == 0, "write");
    return read(STDIN_FILENO, &byte, 1) == 1;
}

static void await_start(void) {
    puts("ready");
    require(pause_for_caller(), "read");
}

static void report(struct timing timing) {
    printf("%ju operations in %ju ns\n", (uintmax_t)timing.iterations,
           (uintmax_t)timing.nanoseconds);
    require(!pause_for_caller(), "read");
}

/* Batches grow until reading the clock is a negligible part of each. */
static struct timing repeat(const struct operation *operation, uint64_t first,
                            uint64_t nanoseconds) {
    struct timing timing = {0};
    uint64_t batch = 1;
    uint64_t start = now();
    while (timing.nanoseconds < nanoseconds) {
        for (uint64_t index = 0; index < batch; index++) {
            operation->once(first + timing.iterations + index);
        }
        uint64_t elapsed = now() - start;
        timing.iterations += batch;
        if (elapsed - timing.nanoseconds < BATCH_NANOSECONDS) {
            batch *= 2;
        }
        timing.nanoseconds = elapsed;
    }
    return timing;
}

static void measure(const struct operation *operation) {
    if (operation->set_up) {
        operation->set_up();
    }
    struct timing warm_up = repeat(operation, 0, WARM_UP_NANOSECONDS);
    await_start();
    report(repeat(operation, warm_up.iterations, MEASURED_NANOSECONDS));
    if (operation->tear_down) {
        operation->tear_down();
    }
}

static void run_shell(const char *script) {
    pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        execl("/bin/sh", "sh", "-ec", script, (char *)NULL);
        _exit(127);
    }
    require_clean_exit(child);
}

static void run_script(const char *script, const char *check) {
    await_start();
    uint64_t start = now();
    run_shell(script);
    report((struct timing){1, now() - start});
    if (check) {
        run_shell(check);
    }
}

static const struct operation *find(const struct operation *table, const char *name) {
    while (table->name && strcmp(table->name, name) != 0) {
        table++;
    }
    return table->name ? table : NULL;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "idle") == 0) {
        puts("waiting");
        require(!pause_for_caller(), "read");
    } else if (argc == 3 && strcmp(argv[1], "accept") == 0) {
        accept_clients(argv[2]);
    } else if ((argc == 3 || argc == 4) && strcmp(argv[1], "run") == 0) {
        run_script(argv[2], argv[3]);
    } else if (argc == 5 && strcmp(argv[1], "repeat") == 0) {
        const struct operation *operation = find(file_operations, argv[2]);
        operation = operation ? operation : find(folder_operations, argv[2]);
        operation = operation ? operation : find(process_operations, argv[2]);
        operation = operation ? operation : find(socket_operations, argv[2]);
        operation = operation ? operation : find(neighbour_operations, argv[2]);
        require(operation != NULL, "looking up the operation");
        subject_path = argv[3];
        crowd_size = strtoull(argv[4], NULL, 10);
        measure(operation);
    } else {
        fputs(
            "usage: probe repeat OPERATION PATH CROWD | run SCRIPT [CHECK] | idle | accept PORT\n",
            stderr);
        return 2;
    }
    return EXIT_SUCCESS;
}
