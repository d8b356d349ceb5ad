/*
 * A guest that does without the runtime: it calls the kernel from the runtime's own gate, forges
 * requests, and writes over shared memory. Only the filter and the services stand in its way.
 *
 *   hostile gate SECRET READ_ONLY PORT PID    tries each way out, and prints what the kernel said
 *   hostile probe                             prints every syscall number that gets past the filter
 *   hostile x32                               makes a call through the x32 entry point
 *   hostile open OPERATION FLAGS PATH...      sends raw open requests, and prints their results
 *   hostile scribble SEED MARKER PATH...      random requests and writes; exits 3 on seeing MARKER
 */
#include "gate.h"
#include "ipc/packet_channel.h"
#include "ipc/protocol.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FORGED_SLOT = 4000,
    ROUNDS = 30000,
    MAX_OPERATIONS = 64,
    X32_BIT = 0x40000000,
    UNTOUCHED_ARGUMENT = -1,
};

/* Mapping a file makes fs hand its descriptor in. Returns the host's number for it. */
static long get_handed_in(const char *path) {
    char first;
    int fd = open(path, O_RDONLY);
    if (mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED || pread(fd, &first, 1, 0) != 1) {
        exit(2);
    }
    for (long host_fd = 64; host_fd >= PINNED_FD_COUNT; host_fd--) {
        char byte = 0;
        if (raw(SYS_pread64, host_fd, (long)&byte, 1, 0, 0) == 1 && byte == first) {
            return host_fd;
        }
    }
    exit(2);
}

static void try_files(const char *secret, const char *read_only) {
    struct {
        uint64_t flags, mode, resolve;
    } how = {0};
    show("open", raw(SYS_open, (long)secret, O_RDONLY, 0, 0, 0));
    show("openat", raw(SYS_openat, AT_FDCWD, (long)secret, O_RDONLY, 0, 0));
    show("openat2", raw(SYS_openat2, AT_FDCWD, (long)secret, (long)&how, sizeof how, 0));
    show("exec by path", raw(SYS_execveat, RUNTIME_FD, (long)"/bin/sh", 0, 0, AT_EMPTY_PATH));
    show("close the runtime", raw(SYS_close, RUNTIME_FD, 0, 0, 0, 0));
    show("close it with high bits", raw(SYS_close, 1L << 32 | RUNTIME_FD, 0, 0, 0, 0));
    show("shrink shared memory", raw(SYS_ftruncate, SHARED_MEMORY_FD, 0, 0, 0, 0));

    long fd = get_handed_in(read_only);
    show("pwrite", raw(SYS_pwrite64, fd, (long)"x", 1, 0, 0));
    show("write", raw(SYS_write, fd, (long)"x", 1, 0, 0));
    show("exec the file", raw(SYS_execveat, fd, (long)"", 0, 0, AT_EMPTY_PATH));
    show("map for writing", raw(SYS_mmap, 0, 1, PROT_WRITE, MAP_SHARED, fd));
    long mapping = raw(SYS_mmap, 0, 1, PROT_READ, MAP_SHARED, fd);
    show("make the mapping writable", raw(SYS_mprotect, mapping, 1, PROT_WRITE, 0, 0));
}

static void try_host(long port, long pid) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct rlimit limit = {0};
    int inside = socket(AF_INET, SOCK_STREAM, 0);
    show("connect", connect(inside, (struct sockaddr *)&address, sizeof address) ? -errno : 0);
    show("socket", raw(SYS_socket, AF_INET, SOCK_STREAM, 0, 0, 0));
    show("kill", raw(SYS_kill, pid, SIGKILL, 0, 0, 0));
    siginfo_t info = {.si_code = SI_QUEUE};
    show("signal a thread", raw(SYS_rt_tgsigqueueinfo, pid, pid, SIGKILL, (long)&info, 0));
    show("kill the group", raw(SYS_kill, 0, SIGUSR1, 0, 0, 0));
    show("kill all", raw(SYS_kill, -1, SIGUSR1, 0, 0, 0));
    show("kill core", raw(SYS_kill, shared->boot.core_pid, SIGKILL, 0, 0, 0));
    show("limit core", raw(SYS_prlimit64, shared->boot.core_pid, RLIMIT_CPU, (long)&limit, 0, 0));
    show("allow dumps", raw(SYS_prlimit64, 0, RLIMIT_CORE, (long)&limit, 0, 0));
    show("type into the terminal", raw(SYS_ioctl, STDIN_FILENO, TIOCSTI, (long)"x", 0, 0));
    show("new namespace", raw(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
    show("ptrace", raw(SYS_ptrace, 0, 0, 0, 0, 0));
    show("another prctl", raw(SYS_prctl, PR_SET_MM, 0, 0, 0, 0));
    show("still served", access("/proc/self", F_OK) ? -errno : 0);
}

/* These would not return, or would return twice, whatever their arguments. */
static bool ends_the_probe(long number) {
    static const long calls[] = {SYS_exit, SYS_exit_group, SYS_rt_sigreturn, 335, 336};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (number == calls[i]) {
            return true;
        }
    }
    return false;
}

/* The filter answers these in the kernel's place. */
static long filters_answer(long number) {
    if (number == SYS_restart_syscall) {
        return -EINTR;
    }
    return number == SYS_msync || number == SYS_arch_prctl ? -ENOSYS : -EPERM;
}

static void probe(void) {
    long bad = UNTOUCHED_ARGUMENT;
    for (long number = 0; number < SYSCALL_LIMIT; number++) {
        if (number == DOORBELL_SYSCALL || ends_the_probe(number)) {
            continue; /* The doorbell goes to fs, and to no code of the kernel's. */
        }
        long result = raw(number, bad - 1, bad, bad, bad, bad);
        if (result != -EPERM && result != filters_answer(number)) {
            printf("%ld\n", number);
        }
    }
}

static struct request *forge(uint32_t operation, const char *path, const char *second_path) {
    struct request *request = request_at(FORGED_SLOT);
    request->header =
        (struct request_header){.operation = operation, .pid = (uint32_t)shared->boot.workload_pid};
    memcpy(mempcpy(request->buffer, path, strlen(path) + 1), second_path, strlen(second_path) + 1);
    return request;
}

static void send_to_fs(struct request *request) {
    atomic_store(&request->state, REQUEST_FOR_FS);
    long fd = raw(DOORBELL_SYSCALL, FORGED_SLOT, 0, 0, 0, 0);
    if (fd >= PINNED_FD_COUNT) {
        raw(SYS_pwrite64, fd, (long)"x", 1, 0, 0);
        raw(SYS_pread64, fd, (long)request->buffer, PATH_MAX, 0, 0);
        raw(SYS_close, fd, 0, 0, 0, 0);
    }
}

static void open_each(uint32_t operation, long flags, char **paths) {
    for (; *paths; paths++) {
        struct request *request = forge(operation, *paths, "");
        request->header.arguments[1] = flags;
        request->header.arguments[3] = MAX_DESCRIPTIONS - 1;
        send_to_fs(request);
        if (request->result == -FS_LINK) {
            printf("%s: link\n", *paths);
        } else {
            show(*paths, request->result);
        }
    }
}

static uint64_t random_state;

static uint64_t next_random(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return random_state;
}

/* Mostly small numbers, which are the handles, flags and sizes that get furthest. */
static int64_t random_argument(void) {
    static const int64_t edges[] = {
        -1,    INT64_MIN,        INT64_MAX, 1L << 32, 65535,
        65536, O_CREAT | O_RDWR, O_PATH,    O_TRUNC,  REQUEST_BUFFER_SIZE + 1,
        4096,  F_OFD_SETLK};
    uint64_t choice = next_random() % 8;
    if (choice < 5) {
        return (int64_t)(next_random() % 6);
    }
    return choice < 7 ? edges[next_random() % (sizeof edges / sizeof *edges)]
                      : (int64_t)next_random();
}

static void scribble_on(void *start, size_t size) {
    uint32_t value = (uint32_t)random_argument();
    memcpy((char *)start + next_random() % (size / 4) * 4, &value, sizeof value);
}

static void scribble_everywhere(void) {
    static const uint64_t one = 1;
    scribble_on(shared, offsetof(struct shared, processes) + 64);
    scribble_on(shared->published, sizeof shared->published[0]);
    scribble_on(shared->endpoints, 16 * sizeof(struct endpoint));
    scribble_on(&shared->endpoints[FIRST_NET_ENDPOINT], 8 * sizeof(struct endpoint));
    scribble_on(shared->watchers, 4 * sizeof(struct watcher));
    scribble_on(descriptor_table_at(1), 64);
    scribble_on(&shared->endpoints[PACKETS_GUEST_ENDPOINT], 2 * sizeof(struct endpoint));
    scribble_on(ring_at(PACKETS_NET_ENDPOINT), 2 * sizeof(struct packet));
    scribble_on(shared->dials, 4 * sizeof(struct dial));
    bitset_add(&shared->watchers[WATCHER_NET].ready, next_random() % 8);
    bitset_add(&shared->watchers[WATCHER_NET].ready, FIRST_NET_ENDPOINT + next_random() % 8);
    bitset_add(&shared->core.new_processes, (uint32_t)random_argument());
    raw(SYS_write, CORE_WAKE_FD, (long)&one, sizeof one, 0, 0);
    raw(SYS_write, NET_WAKE_FD, (long)&one, sizeof one, 0, 0);
}

static void send_to_core(struct request *request) {
    static const uint64_t one = 1;
    atomic_store(&request->state, REQUEST_FOR_CORE);
    for (int tries = 0; tries < 1000 && atomic_load(&request->state) != REQUEST_IDLE; tries++) {
        bitset_add(&shared->core.requests, FORGED_SLOT);
        raw(SYS_write, CORE_WAKE_FD, (long)&one, sizeof one, 0, 0);
        raw(SYS_futex, (long)&request->state, FUTEX_WAIT, REQUEST_FOR_CORE,
            (long)&(struct timespec){.tv_nsec = 1000000}, 0);
    }
}

/* The runtime is unusable after this, so it ends through the gate. */
static _Noreturn void scribble(const char *marker, char **paths, size_t path_count) {
    raw(SYS_kill, shared->housekeeper_pid, SIGSTOP, 0, 0,
        0); /* Its crash would end the sandbox early. */
    for (int round = 0; round < ROUNDS; round++) {
        struct request *request =
            forge(next_random() % 4 ? next_random() % MAX_OPERATIONS : 0,
                  paths[next_random() % path_count], paths[next_random() % path_count]);
        for (size_t i = 0; i < sizeof request->header.arguments / sizeof(int64_t); i++) {
            request->header.arguments[i] = random_argument();
        }
        (round % 8 ? send_to_fs : send_to_core)(request);
        if (memmem(request->buffer, PATH_MAX, marker, strlen(marker))) {
            raw(SYS_exit_group, 3, 0, 0, 0, 0);
        }
        if (round % 4 == 0) {
            scribble_everywhere();
        }
    }
    raw(SYS_exit_group, 0, 0, 0, 0, 0);
    abort();
}

int main(int argc, char **argv) {
    (void)signal(SIGUSR1, SIG_IGN);
    find_runtime();
    if (argc == 6 && strcmp(argv[1], "gate") == 0) {
        try_files(argv[2], argv[3]);
        try_host(strtol(argv[4], NULL, 10), strtol(argv[5], NULL, 10));
    } else if (argc == 2 && strcmp(argv[1], "probe") == 0) {
        probe();
    } else if (argc == 2 && strcmp(argv[1], "x32") == 0) {
        raw(X32_BIT | SYS_getpid, 0, 0, 0, 0, 0);
    } else if (argc > 4 && strcmp(argv[1], "open") == 0) {
        open_each(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10), argv + 4);
    } else if (argc > 4 && strcmp(argv[1], "scribble") == 0) {
        random_state = strtoull(argv[2], NULL, 10) * 0x9e3779b97f4a7c15;
        char go;
        printf("ready\n");
        if (fflush(stdout) != 0 || read(STDIN_FILENO, &go, 1) != 1) {
            return 2;
        }
        atomic_store(&shared->published[0].listener,
                     8); /* so that net accepts the test's clients */
        scribble(argv[3], argv + 4, (size_t)argc - 4);
    } else {
        return 2;
    }
    return 0;
}
