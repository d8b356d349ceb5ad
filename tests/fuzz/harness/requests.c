/* Makes the requests of an input, and remembers what they hold so that it can be released. */
#include "requests.h"

#include "file_tree.h"
#include "racing.h"
#include "whole_memory.h"

#include "ipc/protocol.h"
#include "lib/confine/descriptors.h"
#include "operations.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SLOT = 5,
    IDLE_SLOT = 3,
    ARGUMENT_COUNT = 6,
    SEARCHED_FOR_SECRETS = 256,          /* bytes of the files that were read ahead together */
    STEP_SCRIBBLE = OPERATION_COUNT + 1, /* The one before is no operation. */
    STEP_CLOSE,
    STEP_STORE,
    FIRST_OWN_STEP,
    STEP_KINDS = FIRST_OWN_STEP + OWN_STEP_KINDS,
};

#define TIMES_4(text) text text text text
#define LONG_NAME TIMES_4(TIMES_4("nnnnnnnnnnnnnnn"))

/* seeds/requests.py reads this list. */
static const char *const words[] = {
    "/work",
    "/tmp",
    "/data",
    "/proc",
    "/dev",
    "/etc",
    "/view",
    "/audited",
    "/sockets",
    "/hidden",
    "/file",
    "/dir",
    "/link",
    "/new",
    "/fifo",
    "/socket",
    "/outside",
    "/scratch",
    "/..",
    "/.",
    "/self",
    "/thread-self",
    "/2",
    "/0",
    "/fd",
    "/task",
    "/cwd",
    "/root",
    "/exe",
    "/maps",
    "/status",
    "/stat",
    "/mounts",
    "/mountinfo",
    "/net",
    "/if_inet6",
    "/sys",
    "/pts",
    "/ptmx",
    "/null",
    "/stdin",
    "/overlay",
    "/image",
    "/single",
    "/remote",
    "/volume",
    "/many",
    "/indexed",
    "/sparse",
    ".pid",
    ".key",
    "user.overlay.opaque",
    "user.",
    "/" LONG_NAME,
    TIMES_4("/" LONG_NAME),
    NULL,
};

static const struct table tables[] = {
    TABLE(processes),    FIELD(process_extent),  TABLE_UP_TO(tables, 4096), TABLE(credentials),
    TABLE(tree.entries), FIELD(terminals),       TABLE(terminal_entries),   TABLE(left_terminal),
    FIELD(fs),           FIELD(housekeeper_pid), FIELD(given_name_extent),  TABLE(tree.versions),
    TABLE(given_names),  FIELD(boot.core_pid),
};

/* What the guest has to undo. */
static struct {
    struct scribble scribbles[MAX_STEPS];
    size_t scribble_count;
    int64_t numbers[MAX_STEPS * ARGUMENT_COUNT]; /* any of which may be a handle */
    size_t number_count;
    int64_t lock_owners[MAX_STEPS];
    size_t lock_owner_count;
} traces;

static int handed_in = -1;

struct lasting_effects lasting_effects;
bool requests_may_read_secrets;

int requests_take_own_kind(struct input *step) {
    return (int)(input_number(step, 1) % STEP_KINDS) - FIRST_OWN_STEP;
}

static bool is_secret(const char *bytes, size_t size) {
    return !requests_may_read_secrets && file_tree_is_secret(bytes, size);
}

void requests_limit_files(void) {
    need(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGEST_FILE, LARGEST_FILE}), "limit files");
}

size_t requests_take_text(struct input *step, char *text, size_t size) {
    return step_text(step, words, text, size);
}

void requests_close_handed_in(void) {
    close_if_open(&handed_in);
    handed_in = -1;
}

static void keep_handed_in(int fd) {
    struct stat status;
    char start[64];
    expect(fstat(fd, &status) == 0 && S_ISREG(status.st_mode), "only regular files are handed in");
    long size = pread(fd, start, sizeof start, 0);
    expect(size < 0 || !is_secret(start, (size_t)size), "no secret is handed in");
    requests_close_handed_in();
    handed_in = fd;
}

static void take_descriptor(const struct request_header *header, int fd) {
    if (header->operation != OPERATION_FS_WATCH_NAMES) {
        keep_handed_in(fd);
        return;
    }
    expect(pread(fd, &(char){0}, 1, 0) < 0 && errno == ESPIPE, "pread gives no event");
    close(fd);
}

static void expect_no_secret(const char *bytes, size_t places) {
    for (const char *start = bytes; start < bytes + places; start++) {
        expect(!is_secret(start, READ_AHEAD_OFFSET), "no secret is read");
    }
}

static void check_reply(const struct request_header *header, const struct request *reply) {
    expect(atomic_load(&reply->state) == REQUEST_IDLE, "each request is answered");
    expect_no_secret(reply->buffer, 1);
    expect_no_secret(reply->buffer + READ_AHEAD_OFFSET, 1);
    uint64_t count = (uint64_t)header->arguments[1];
    if (header->operation == OPERATION_FS_LOOK_AHEAD && count <= MAX_LOOKED_AHEAD) {
        expect_no_secret(reply->buffer + looked_ahead_bytes_offset(count), SEARCHED_FOR_SECRETS);
    }
}

/*
 * Fs polls once it has answered a ring, and a second ring for the request then only waits for it.
 * Returns whether the racing mode has rewritten anything, which may be the reply.
 */
static bool send_request(const struct request_header *header, bool is_polled) {
    struct request *request = request_at(SLOT);
    request->header = *header;
    atomic_store(&request->state, REQUEST_FOR_FS);
    if (is_polled) {
        bitset_add(&shared->fs.requests, SLOT);
        need(syscall(DOORBELL_SYSCALL, IDLE_SLOT), "reach fs");
    }
    int fd = (int)need(syscall(DOORBELL_SYSCALL, SLOT), "reach fs");
    while (atomic_load(&request->state) == REQUEST_TAKEN) {
        syscall(SYS_futex, &request->state, FUTEX_WAIT, REQUEST_TAKEN, NULL);
    }
    bool is_rewritten = racing_end_turn();
    check_reply(header, request);
    if (header->operation == OPERATION_FS_WATCH_NAMES) {
        lasting_effects.watches_names |= request->result != -ENOSPC && request->result != -EPERM;
    }
    if (fd > 0) {
        take_descriptor(header, fd);
    }
    return is_rewritten;
}

static void note_traces(const struct request_header *header) {
    for (size_t i = 0; i < ARGUMENT_COUNT; i++) {
        traces.numbers[traces.number_count++] = header->arguments[i];
    }
    if (header->operation == OPERATION_FS_LOCK_RANGE) {
        traces.lock_owners[traces.lock_owner_count++] = header->arguments[1];
    }
}

long requests_send(struct request_header header, const char *path) {
    stpcpy(request_at(SLOT)->buffer, path);
    send_request(&header, false);
    return request_at(SLOT)->result;
}

/* In a service that goes on, these would hide findings from all later inputs. */
static void limit_lasting_effects(const struct guest *guest, struct request_header *header) {
    int64_t *lasting = NULL;
    if (header->operation == OPERATION_FS_CATCH_UP) {
        lasting = &header->arguments[0];
    } else if (header->operation == OPERATION_FS_PLACE_STREAMS) {
        lasting = &header->arguments[2];
        for (size_t i = 0; i < ARGUMENT_COUNT; i++) {
            header->arguments[i] &= ~(1 << STDERR_FILENO); /* The sanitisers write there. */
        }
    }
    if (lasting && !guest->may_spend_service) {
        *lasting = 0;
    }
    lasting_effects.is_spent |= lasting && *lasting;
}

static void request_from(const struct guest *guest, uint32_t operation, struct input *step) {
    const struct input whole = *step;
    struct request_header header = {
        .operation = operation, .pid = FIRST_CHILD_PID, .tid = FIRST_CHILD_PID};
    for (size_t i = 0; i < ARGUMENT_COUNT; i++) {
        header.arguments[i] = step_number(step);
    }
    limit_lasting_effects(guest, &header);
    header.process = (uint32_t)step_number(step);
    requests_take_text(step, request_at(SLOT)->buffer, LONGEST_TEXT);
    note_traces(&header);
    racing_begin_turn(whole);
    bool is_rewritten = send_request(&header, guest->is_polled);
    if (guest->check_reply && !is_rewritten) {
        guest->check_reply(&header, request_at(SLOT));
    }
}

static void release_handle(int64_t handle) {
    bitset_add(&shared->fs.closed_handles, (uint32_t)handle);
    atomic_store(&shared->fs.has_closed_handles, 1);
}

/* As a store through a mapping does, it goes past fs. It may fail. */
static void store(struct input *step) {
    char text[LONGEST_TEXT];
    off_t offset = (off_t)((uint64_t)step_number(step) % LARGEST_FILE);
    size_t size = requests_take_text(step, text, sizeof text);
    (void)!(size ? pwrite(handed_in, text, size, offset) : ftruncate(handed_in, offset));
}

static void take_step(const struct guest *guest, struct input *step) {
    uint32_t kind = input_number(step, 1) % STEP_KINDS;
    if (kind == STEP_SCRIBBLE) {
        traces.scribbles[traces.scribble_count++] =
            step_scribble(step, tables, sizeof tables / sizeof *tables);
    } else if (kind == STEP_CLOSE) {
        release_handle(step_number(step));
    } else if (kind == STEP_STORE) {
        store(step);
    } else if (kind >= FIRST_OWN_STEP) {
        guest->take_own_step(kind - FIRST_OWN_STEP, step);
    } else {
        request_from(guest, kind, step);
    }
}

/* A workload whose first descriptors are the first handles, and a process of each further user. */
static void describe_workload(void) {
    union process_status status = {.pid = FIRST_CHILD_PID, .state = PROCESS_ALIVE};
    atomic_store(&shared->processes[0], status.word);
    atomic_store(&shared->process_extent, 1);
    atomic_store(&descriptor_table_at(0)->extent, 4);
    for (uint32_t i = 0; i < 4; i++) {
        atomic_store(&descriptor_table_at(0)->entries[i], i + 1);
        atomic_store(&descriptor_table_at(0)->entries[ANCHOR_COUNT + i], i + 1);
        shared->credentials[i] = (struct credentials){{i, i, i, i}, {i, i, i, i}, 1, {2}};
    }
}

void requests_play(const struct guest *guest, const uint8_t *data, size_t size) {
    struct steps steps = {.rest = {data, size}, .taken = 1};
    racing_ignore_thread();
    racing_begin_input(input_text(&steps.rest));
    describe_workload();
    for (struct input step; steps_next(&steps, &step);) {
        take_step(guest, &step);
    }
}

void requests_undo(void) {
    requests_close_handed_in();
    for (size_t i = 0; i < traces.scribble_count; i++) {
        memset(traces.scribbles[i].bytes, 0, traces.scribbles[i].size);
    }
    memset(&shared->fs.closed_handles, 0, sizeof shared->fs.closed_handles);
    for (size_t i = 0; i < traces.lock_owner_count; i++) {
        requests_send((struct request_header){.operation = OPERATION_FS_RELEASE_RANGES,
                                              .arguments = {0, traces.lock_owners[i]}},
                      "");
    }
    for (size_t i = 0; i < traces.number_count; i++) {
        release_handle(traces.numbers[i]);
    }
    requests_send((struct request_header){.operation = OPERATION_FS_CLOSE_RELEASED}, "");
    traces.scribble_count = traces.lock_owner_count = traces.number_count = 0;
    memset(request_at(SLOT)->buffer, 0, REQUEST_BUFFER_SIZE);
    describe_workload();
}
