/*
 * racing_requests OPERATIONS MARKER PATH...
 * Several processes forge requests that open, use, rename and close the same few files and handles
 * at once. OPERATIONS says how many of the first operations to choose from, and the very first is
 * the open. Exits with 3 on seeing MARKER, and with 4 if no request for a handle ever succeeded.
 */
#include "gate.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RACERS = 4,
    ROUNDS = 8000,
    FIRST_SLOT = 4000,
    FIRST_HANDLE = 1024,
    HANDLE_COUNT = 4,
};

static int64_t any_handle(void) {
    return FIRST_HANDLE + random() % HANDLE_COUNT;
}

static void choose_arguments(struct request_header *header) {
    static const int flags[] = {O_RDONLY, O_CREAT | O_RDWR, O_PATH, O_DIRECTORY};
    for (size_t i = 0; i < sizeof header->arguments / sizeof(int64_t); i++) {
        header->arguments[i] = random() % 2 ? 0 : any_handle();
    }
    if (header->operation == 0) {
        header->arguments[1] = flags[random() % 4];
        header->arguments[2] = 0700;
        header->arguments[3] = any_handle();
    }
}

static void send_to_fs(uint32_t slot) {
    atomic_store(&request_at(slot)->state, REQUEST_FOR_FS);
    bitset_add(&shared->fs.ringing, slot);
    raw(SYS_futex, (long)&shared->fs.shift, FUTEX_WAKE, 1, 0, 0);
    long fd = raw(DOORBELL_SYSCALL, slot, 0, 0, 0, 0);
    if (fd > 0) {
        raw(SYS_pread64, fd, (long)request_at(slot)->buffer, PATH_MAX, 0, 0);
        raw(SYS_close, fd, 0, 0, 0, 0);
    }
}

static int race(uint32_t slot, long operations, const char *marker, char **paths, int path_count) {
    struct request *request = request_at(slot);
    bool has_used_handle = false;
    srandom(slot);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t operation = random() % 3 ? (uint32_t)(random() % operations) : 0;
        request->header = (struct request_header){.operation = operation,
                                                  .pid = (uint32_t)shared->boot.workload_pid};
        choose_arguments(&request->header);
        char *second = stpcpy(request->buffer, paths[random() % path_count]) + 1;
        stpcpy(second, paths[random() % path_count]);
        send_to_fs(slot);
        if (memmem(request->buffer, 2 * PATH_MAX, marker, strlen(marker))) {
            return 3;
        }
        has_used_handle |= operation == 0 && request->header.arguments[0] && request->result == 0;
        if (random() % 8 == 0) {
            bitset_add(&shared->fs.closed_handles, (uint32_t)any_handle());
            atomic_store(&shared->fs.has_closed_handles, 1);
        }
    }
    return has_used_handle ? 0 : 4;
}

int main(int argc, char **argv) {
    find_runtime();
    for (uint32_t i = 0; i < RACERS; i++) {
        if (fork() == 0) {
            _exit(race(FIRST_SLOT + i, strtol(argv[1], NULL, 10), argv[2], argv + 3, argc - 3));
        }
    }
    int worst = 0;
    for (int status; wait(&status) > 0;) {
        worst = status ? (WIFEXITED(status) ? WEXITSTATUS(status) : 2) : worst;
    }
    show("still served", access("/proc/self", F_OK) ? -errno : 0);
    return worst;
}
