/*
 * A guest that does what tests/support/forger.py tells it to: it sends any request to fs, makes any
 * call, and writes over the runtime's picture of the files. Orders come on standard input.
 */
#include "gate.h"
#include "ipc/protocol.h"

#include <linux/futex.h>
#include <signal.h>
#include <unistd.h>

enum {
    FORGED_SLOT = 4000,
    SHOWN_SIZE = 1024,
    BUFFER_ARGUMENT = -4096, /* stands for the address of the request's buffer */
    SCRIBBLED_HEAP_SIZE = 16 * 1024 * 1024,
};

enum order_kind {
    SEND_REQUEST,
    CALL_KERNEL,
    CALL_RUNTIME,
    SHOW_LOOKED_AHEAD,
    RELABEL_MOUNTS,
    SCRIBBLE,
    ASK_CORE,
};

struct order {
    int64_t kind;
    int64_t number;
    int64_t arguments[6];
    char text[SHOWN_SIZE];
};

struct answer {
    int64_t result;
    int64_t fd; /* what fs has handed in, or 0 */
    char text[SHOWN_SIZE];
};

static struct request *request;

static long send_request(const struct order *order, int64_t *fd) {
    request->header = (struct request_header){.operation = order->number,
                                              .pid = (uint32_t)shared->boot.workload_pid};
    memcpy(request->header.arguments, order->arguments, sizeof order->arguments);
    atomic_store(&request->state, REQUEST_FOR_FS);
    *fd = raw(DOORBELL_SYSCALL, FORGED_SLOT, 0, 0, 0, 0);
    while (atomic_load(&request->state) == REQUEST_TAKEN) {
        raw(SYS_futex, (long)&request->state, FUTEX_WAIT, REQUEST_TAKEN, 0, 0);
    }
    if (*fd < 0) {
        raw(SYS_exit_group, 3, 0, 0, 0, 0); /* Fs has died. */
    }
    return request->result;
}

static long ask_core(const struct order *order) {
    static const uint64_t one = 1;
    request->header = (struct request_header){.operation = order->number};
    memcpy(request->header.arguments, order->arguments, sizeof order->arguments);
    atomic_store(&request->state, REQUEST_FOR_CORE);
    bitset_add(&shared->core.requests, FORGED_SLOT);
    raw(SYS_write, CORE_WAKE_FD, (long)&one, sizeof one, 0, 0);
    for (uint32_t state; (state = atomic_load(&request->state)) != REQUEST_IDLE;) {
        raw(SYS_futex, (long)&request->state, FUTEX_WAIT, state, 0, 0);
    }
    return request->result;
}

static long call(const struct order *order) {
    long a[6];
    for (int i = 0; i < 6; i++) {
        a[i] = order->arguments[i] == BUFFER_ARGUMENT ? (long)request->buffer : order->arguments[i];
    }
    if (order->kind == CALL_KERNEL) {
        return raw6(order->number, a[0], a[1], a[2], a[3], a[4], a[5]);
    }
    long result = syscall(order->number, a[0], a[1], a[2], a[3], a[4], a[5]);
    return result < 0 ? -errno : result;
}

static long show_looked_ahead(int64_t index) {
    return ((const struct file_status *)(request->buffer + LOOK_AHEAD_OFFSET))[index].mode;
}

/* The runtime then takes every hidden path and private mount for a writable one of the host's. */
static long relabel_mounts(void) {
    for (struct tree_entry *entry = &shared->tree.entries[ROOT_TREE_ENTRY + 1]; entry->parent;
         entry++) {
        if (entry->kind != TREE_PASSAGE) {
            entry->kind = TREE_SERVED;
            entry->consistency = CONSISTENCY_NONE;
            entry->is_hosts = entry->has_short_cuts = true;
        }
    }
    return 0;
}

/* Changes every word that is in use, and returns how many those are. */
static int64_t scribble_on(void *start, size_t size) {
    static uint64_t state = 1;
    int64_t count = 0;
    for (uint32_t *word = start; size >= sizeof *word; size -= sizeof *word, word++) {
        if (*word) {
            state = state * 6364136223846793005 + 1442695040888963407;
            *word ^= (uint32_t)(state >> 32) | 1;
            count++;
        }
    }
    return count;
}

/* The runtime is unusable after this. */
static long scribble(void) {
    raw(SYS_kill, shared->housekeeper_pid, SIGSTOP, 0, 0, 0); /* Its crash would end the sandbox. */
    const int64_t counts[] = {
        scribble_on(shared->tree.entries, sizeof shared->tree.entries),
        scribble_on(shared->tree.text, sizeof shared->tree.text),
        scribble_on(shared->tree.versions, sizeof shared->tree.versions),
        scribble_on(shared->guest_area, sizeof shared->guest_area),
        scribble_on(area_item(areas.private_files, 0, 1), SCRIBBLED_HEAP_SIZE),
    };
    memcpy(request->buffer, counts, sizeof counts);
    return 0;
}

static long obey(const struct order *order, int64_t *fd) {
    switch (order->kind) {
    case SEND_REQUEST:
        return send_request(order, fd);
    case SHOW_LOOKED_AHEAD:
        return show_looked_ahead(order->number);
    case RELABEL_MOUNTS:
        return relabel_mounts();
    case ASK_CORE:
        return ask_core(order);
    case SCRIBBLE:
        return scribble();
    default:
        return call(order);
    }
}

/* An order and an answer are each shorter than PIPE_BUF, and so arrive whole. */
int main(void) {
    find_runtime();
    request = request_at(FORGED_SLOT);
    struct order order;
    while (raw(SYS_read, STDIN_FILENO, (long)&order, sizeof order, 0, 0) == sizeof order) {
        struct answer answer = {0};
        memcpy(request->buffer, order.text, SHOWN_SIZE);
        answer.result = obey(&order, &answer.fd);
        memcpy(answer.text, request->buffer, SHOWN_SIZE);
        raw(SYS_write, STDOUT_FILENO, (long)&answer, sizeof answer, 0, 0);
    }
    raw(SYS_exit_group, 0, 0, 0, 0, 0);
}
