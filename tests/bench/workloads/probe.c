/* Repeats one operation, checks every result, and prints how long that took.
 *
 *   probe OPERATION FILE   prints "N operations in T ns"; FILE is the one that workspace.py writes
 *   probe idle             prints "waiting" and sleeps until standard input ends
 *
 * It is an ordinary dynamic program that reaches the kernel through libc. To add an operation,
 * write a function that does it once and list it in `operations`.
 */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): the C library asks for it
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 4096,
    FILE_SIZE = 16 * BLOCK_SIZE,
    PATTERN_PERIOD = 251, /* A prime, so that no two blocks are alike. */
    WARM_UP_NANOSECONDS = 50 * 1000 * 1000,
    MEASURED_NANOSECONDS = 300 * 1000 * 1000,
    BATCH_NANOSECONDS = 1000 * 1000,
};

struct operation {
    const char *name;
    void (*once)(uint64_t iteration);
    void (*set_up)(void);    /* Optional. */
    void (*tear_down)(void); /* Optional. */
};

struct timing {
    uint64_t iterations;
    uint64_t nanoseconds;
};

static const char *file_path;
static int file;
static unsigned char expected[FILE_SIZE];
static _Alignas(BLOCK_SIZE) unsigned char block[BLOCK_SIZE];
static pid_t own_pid;
static pid_t echo_pid;
static int to_echo[2];
static int from_echo[2];

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "probe: wrong result from %s (last error: %s)\n", what, strerror(errno));
        exit(EXIT_FAILURE);
    }
}

static void require_clean_exit(pid_t child) {
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "waitpid");
}

static void remember_pid(void) {
    own_pid = getpid();
    require(own_pid > 0, "getpid");
}

static void call_getpid(uint64_t iteration) {
    (void)iteration;
    require(syscall(SYS_getpid) == own_pid, "getpid");
}

/* The timed loops compare only the ends of what they read, or they would be timing memcmp. */
static void compare_whole_file(void) {
    for (off_t offset = 0; offset < FILE_SIZE; offset += BLOCK_SIZE) {
        require(pread(file, block, BLOCK_SIZE, offset) == BLOCK_SIZE, "pread");
        require(memcmp(block, expected + offset, BLOCK_SIZE) == 0, "pread");
    }
}

static void open_file(void) {
    for (size_t offset = 0; offset < FILE_SIZE; offset++) {
        expected[offset] = offset % PATTERN_PERIOD;
    }
    file = open(file_path, O_RDONLY);
    require(file >= 0, "open");
}

static void read_piece(uint64_t iteration, ssize_t size) {
    off_t offset = (off_t)(iteration * (uint64_t)size % FILE_SIZE);
    require(pread(file, block, (size_t)size, offset) == size, "pread");
    require(block[0] == expected[offset], "pread");
    require(block[size - 1] == expected[offset + size - 1], "pread");
}

static void read_byte(uint64_t iteration) {
    read_piece(iteration, 1);
}

static void read_block(uint64_t iteration) {
    read_piece(iteration, BLOCK_SIZE);
}

static void call_stat(uint64_t iteration) {
    (void)iteration;
    struct stat attributes;
    require(stat(file_path, &attributes) == 0 && attributes.st_size == FILE_SIZE, "stat");
}

static void open_and_close(uint64_t iteration) {
    (void)iteration;
    int descriptor = open(file_path, O_RDONLY);
    require(descriptor >= 0, "open");
    require(close(descriptor) == 0, "close");
}

static void fork_and_exec(uint64_t iteration) {
    (void)iteration;
    pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        execl("/bin/true", "true", (char *)NULL);
        _exit(127);
    }
    require_clean_exit(child);
}

static void start_echo(void) {
    require(pipe(to_echo) == 0 && pipe(from_echo) == 0, "pipe");
    echo_pid = fork();
    require(echo_pid >= 0, "fork");
    if (echo_pid == 0) {
        close(to_echo[1]);
        unsigned char byte;
        while (read(to_echo[0], &byte, 1) == 1) {
            require(write(from_echo[1], &byte, 1) == 1, "write");
        }
        _exit(EXIT_SUCCESS);
    }
    close(from_echo[1]);
}

static void ping_pong(uint64_t iteration) {
    unsigned char sent = (unsigned char)iteration;
    unsigned char received;
    require(write(to_echo[1], &sent, 1) == 1, "write");
    require(read(from_echo[0], &received, 1) == 1 && received == sent, "read");
}

static void stop_echo(void) {
    close(to_echo[1]);
    require_clean_exit(echo_pid);
}

static const struct operation operations[] = {
    {"getpid", call_getpid, remember_pid, NULL},
    {"pread-1", read_byte, open_file, compare_whole_file},
    {"pread-4k", read_block, open_file, compare_whole_file},
    {"stat", call_stat, NULL, NULL},
    {"open-close", open_and_close, NULL, NULL},
    {"fork-exec", fork_and_exec, NULL, NULL},
    {"pipe", ping_pong, start_echo, stop_echo},
};

static uint64_t now(void) {
    struct timespec time;
    require(clock_gettime(CLOCK_MONOTONIC, &time) == 0, "clock_gettime");
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Batches grow until reading the clock is a negligible part of each. */
static struct timing repeat(const struct operation *operation, uint64_t nanoseconds) {
    struct timing timing = {0};
    uint64_t batch = 1;
    uint64_t start = now();
    while (timing.nanoseconds < nanoseconds) {
        for (uint64_t index = 0; index < batch; index++) {
            operation->once(timing.iterations + index);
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
    repeat(operation, WARM_UP_NANOSECONDS);
    struct timing timing = repeat(operation, MEASURED_NANOSECONDS);
    if (operation->tear_down) {
        operation->tear_down();
    }
    printf("%ju operations in %ju ns\n", (uintmax_t)timing.iterations,
           (uintmax_t)timing.nanoseconds);
}

static void idle(void) {
    char byte;
    require(puts("waiting") >= 0 && fflush(stdout) == 0, "write");
    require(read(STDIN_FILENO, &byte, 1) == 0, "read");
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "idle") == 0) {
        idle();
        return EXIT_SUCCESS;
    }
    for (size_t index = 0; argc == 3 && index < sizeof operations / sizeof *operations; index++) {
        if (strcmp(argv[1], operations[index].name) == 0) {
            file_path = argv[2];
            measure(&operations[index]);
            return EXIT_SUCCESS;
        }
    }
    fputs("usage: probe OPERATION FILE | probe idle\n", stderr);
    return 2;
}
