/* Operations on processes, memory and pipes. */
#include "probe.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    CHUNK_SIZE = 64 * 1024
};

static pid_t own_pid;
static pid_t partner;
static int to_partner[2];
static int from_partner[2];
static int crowd_leash[2];
static unsigned char chunk[CHUNK_SIZE];
static uint64_t bytes_sent;

static pid_t checked_fork(void) {
    pid_t child = fork();
    require(child >= 0, "fork");
    return child;
}

/* The crowd sleeps until the leash closes. */
static void gather_crowd(void) {
    require(pipe(crowd_leash) == 0, "pipe");
    for (uint64_t count = 0; count < crowd_size; count++) {
        if (checked_fork() == 0) {
            close(crowd_leash[1]);
            _exit(read(crowd_leash[0], chunk, 1) != 0);
        }
    }
}

static void dismiss_crowd(void) {
    close(crowd_leash[1]);
    for (uint64_t count = 0; count < crowd_size; count++) {
        int status;
        require(wait(&status) > 0 && status == 0, "wait");
    }
}

static void count_primes(uint64_t iteration) {
    (void)iteration;
    int primes = 0;
    memset(chunk, 1, sizeof chunk);
    for (size_t number = 2; number < sizeof chunk; number++) {
        primes += chunk[number];
        for (size_t multiple = number * number; chunk[number] && multiple < sizeof chunk;
             multiple += number) {
            chunk[multiple] = 0;
        }
    }
    require(primes == 6542, "the sieve");
}

static void remember_pid(void) {
    own_pid = getpid();
    require(own_pid > 0, "getpid");
}

static void call_getpid(uint64_t iteration) {
    (void)iteration;
    require(syscall(SYS_getpid) == own_pid, "getpid");
}

static void map_page(uint64_t iteration) {
    volatile uint64_t *page =
        mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED, "mmap");
    page[0] = iteration;
    require(page[1] == 0 && munmap((void *)page, PAGE_BYTES) == 0, "munmap");
}

/* Another process could be waiting, so no sandbox can answer this without the kernel. */
static void wake_nobody_shared(uint64_t iteration) {
    uint32_t word = (uint32_t)iteration;
    require(syscall(SYS_futex, &word, FUTEX_WAKE, 1, NULL, NULL, 0) == 0, "futex");
}

static void wake_nobody(uint64_t iteration) {
    uint32_t word = (uint32_t)iteration;
    require(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0) == 0, "futex");
}

static void fork_and_wait(uint64_t iteration) {
    (void)iteration;
    pid_t child = checked_fork();
    if (child == 0) {
        _exit(EXIT_SUCCESS);
    }
    require_clean_exit(child);
}

static void fork_and_exec(uint64_t iteration) {
    (void)iteration;
    pid_t child = checked_fork();
    if (child == 0) {
        execl("/bin/true", "true", (char *)NULL);
        _exit(127);
    }
    require_clean_exit(child);
}

static void start_partner(void (*work)(void)) {
    gather_crowd();
    require(pipe(to_partner) == 0 && pipe(from_partner) == 0, "pipe");
    partner = checked_fork();
    if (partner == 0) {
        close(to_partner[1]);
        work();
        _exit(EXIT_SUCCESS);
    }
    close(from_partner[1]);
}

static void stop_partner(void) {
    close(to_partner[1]);
    require_clean_exit(partner);
    dismiss_crowd();
}

static void echo(void) {
    unsigned char byte;
    while (read(to_partner[0], &byte, 1) == 1) {
        require(write(from_partner[1], &byte, 1) == 1, "write");
    }
}

static void start_echo(void) {
    start_partner(echo);
}

static void ping_pong(uint64_t iteration) {
    unsigned char sent = (unsigned char)iteration;
    unsigned char received;
    require(write(to_partner[1], &sent, 1) == 1, "write");
    require(read(from_partner[0], &received, 1) == 1 && received == sent, "read");
}

/* Checks both ends of each piece, and reports the total. */
static void drain(void) {
    static unsigned char piece[CHUNK_SIZE];
    uint64_t total = 0;
    ssize_t size;
    while ((size = read(to_partner[0], piece, sizeof piece)) > 0) {
        require(piece[0] == chunk[total % CHUNK_SIZE], "read");
        total += size;
        require(piece[size - 1] == chunk[(total - 1) % CHUNK_SIZE], "read");
    }
    require(write(from_partner[1], &total, sizeof total) == sizeof total, "write");
}

static void start_drain(void) {
    for (size_t offset = 0; offset < CHUNK_SIZE; offset++) {
        chunk[offset] = offset % 251;
    }
    start_partner(drain);
}

static void send_chunk(uint64_t iteration) {
    (void)iteration;
    require(write(to_partner[1], chunk, CHUNK_SIZE) == CHUNK_SIZE, "write");
    bytes_sent += CHUNK_SIZE;
}

static void stop_drain(void) {
    uint64_t total;
    stop_partner();
    require(read(from_partner[0], &total, sizeof total) == sizeof total && total == bytes_sent,
            "the pipe");
}

const struct operation process_operations[] = {
    {"sieve", count_primes, NULL, NULL},
    {"getpid", call_getpid, remember_pid, NULL},
    {"mmap", map_page, NULL, NULL},
    {"futex", wake_nobody, NULL, NULL},
    {"shared-futex", wake_nobody_shared, NULL, NULL},
    {"fork", fork_and_wait, gather_crowd, dismiss_crowd},
    {"fork-exec", fork_and_exec, gather_crowd, dismiss_crowd},
    {"pipe", ping_pong, start_echo, stop_partner},
    {"pipe-64k", send_chunk, start_drain, stop_drain},
    {0},
};
