/* The housekeeper's ends of a command's standard streams. */
#include "commands/commands.h"

#include "dispatch.h"
#include "files/ends.h"
#include "terminals/terminals.h"
#include "wait.h"

#include <asm/ioctls.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    TYPED_AT_ONCE = 4096,
    /* So much input is taken exactly as it is read, which leaves the rest to the caller. */
    EXACT_INPUT = 4096,
};

void stream_close(int *fd) {
    if (*fd != NO_DESCRIPTOR) {
        descriptor_close(*fd);
        *fd = NO_DESCRIPTOR;
    }
}

void streams_close(struct command *command) {
    stream_close(&command->input);
    for (int output = 0; output < OUTPUT_COUNT; output++) {
        stream_close(&command->outputs[output]);
    }
}

static long copy_of(int fd, int *copy) {
    long result = own_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);
    *copy = result < 0 ? NO_DESCRIPTOR : (int)result;
    return result < 0 ? result : 0;
}

static long open_pipe(int *own, int *theirs, bool is_input) {
    int ends[2];
    long result = own_call(SYS_pipe2, ends, O_CLOEXEC);
    if (result < 0) {
        return result;
    }
    *own = ends[is_input ? 1 : 0];
    *theirs = ends[is_input ? 0 : 1];
    AUTO_RELEASE struct description *end = description_hold(*own);
    end->flags |= O_NONBLOCK;
    end_at(peer_of(end->endpoint))->is_fed_on_demand = is_input;
    return 0;
}

static long open_master(struct command *command, const struct start *start) {
    AUTO_RELEASE struct description *master = NULL;
    long fd = terminal_open(DEVICE_TERMINAL_MASTER, 0, O_RDWR | O_NONBLOCK, false, &master);
    fd = fd < 0 ? fd : descriptor_install(master, true, 0);
    if (fd < 0) {
        return fd;
    }
    command->outputs[OUTPUT_TERMINAL] = (int)fd;
    terminal_of(master)->is_locked = false;
    return own_call(SYS_ioctl, fd, TIOCSWINSZ, start->size);
}

static long open_slave(struct command *command, const struct start *start, int *slave) {
    const int *master = &command->outputs[OUTPUT_TERMINAL];
    long result = *master == NO_DESCRIPTOR ? open_master(command, start) : 0;
    if (result == 0) {
        result = own_call(SYS_ioctl, *master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    }
    *slave = result < 0 ? NO_DESCRIPTOR : (int)result;
    return result < 0 ? result : 0;
}

static long open_stream(struct command *command, const struct start *start, int fd, int theirs[3]) {
    if (start->connections[fd] == TO_OUTPUT) {
        return copy_of(theirs[STDOUT_FILENO], &theirs[fd]);
    }
    if (start->connections[fd] == TO_TERMINAL) {
        return open_slave(command, start, &theirs[fd]);
    }
    if (fd == STDIN_FILENO) {
        return open_pipe(&command->input, &theirs[fd], true);
    }
    return open_pipe(&command->outputs[fd == STDOUT_FILENO ? OUTPUT_STANDARD : OUTPUT_ERROR],
                     &theirs[fd], false);
}

long streams_open(struct command *command, const struct start *start, int theirs[3]) {
    long result = 0;
    for (int fd = 0; fd < STREAM_COUNT && result == 0; fd++) {
        result = open_stream(command, start, fd, theirs);
    }
    command->input_is_terminal = start->connections[STDIN_FILENO] == TO_TERMINAL;
    if (result == 0 && command->input_is_terminal) {
        result = copy_of(command->outputs[OUTPUT_TERMINAL], &command->input);
    }
    return result;
}

void input_take(struct command *command, const char *bytes, size_t size) {
    command->awaits_input = false;
    if (size == 0) {
        stream_close(&command->input);
    }
    AUTO_RELEASE struct description *input = description_hold(command->input);
    if (!input) {
        return;
    }
    struct transfer transfer = transfer_of((guest_ptr)bytes, size, AT_CURRENT_OFFSET);
    transfer.flags = MSG_NOSIGNAL;
    file_write(input, &transfer);
    frame_send((struct frame){.kind = FRAME_TOOK_INPUT,
                              .command = command->number,
                              .value = (int32_t)transfer.done},
               NULL);
}

/* Returns how many bytes to ask for, which may be 0, or -EPIPE. */
static long wanted_input(const struct command *command) {
    AUTO_RELEASE struct description *input = description_hold(command->input);
    wait_on(input->endpoint);
    uint32_t events = file_poll(input, POLLOUT);
    if (events & POLLERR || command->has_ended) {
        return -EPIPE;
    }
    if (command->input_is_terminal) {
        return events & POLLOUT ? TYPED_AT_ONCE : 0;
    }
    uint32_t reader = peer_of(input->endpoint);
    struct demand demand = atomic_load(&end_at(reader)->demand);
    if (!demand.size || demand.position != atomic_load(&endpoint_at(reader)->written)) {
        return 0;
    }
    return demand.position < EXACT_INPUT ? (long)smaller(demand.size, LARGEST_PIECE)
                                         : LARGEST_PIECE;
}

void input_serve(struct command *command) {
    long wanted = command->input == NO_DESCRIPTOR ? 0 : wanted_input(command);
    if (wanted < 0) {
        stream_close(&command->input);
    } else if (wanted == 0 || command->awaits_input) {
        return;
    }
    command->awaits_input = true;
    frame_send((struct frame){.kind = FRAME_WANTS_INPUT,
                              .command = command->number,
                              .value = wanted < 0 ? 0 : (int32_t)wanted},
               NULL);
}

static size_t allowance(const struct command *command, int output, struct description *end) {
    if (file_poll(end, POLLIN) & POLLHUP && (command->has_ended || !ring_used(end->endpoint))) {
        return LARGEST_PIECE;
    }
    int64_t owed = command->owed[output];
    return smaller((size_t)(command->credit[output] > owed ? command->credit[output] : owed),
                   LARGEST_PIECE);
}

/* Returns the count, or -EAGAIN. */
static long read_output(const struct command *command, int output, char *bytes) {
    AUTO_RELEASE struct description *end = description_hold(command->outputs[output]);
    wait_on(end->endpoint);
    size_t size = allowance(command, output, end);
    if (size == 0 || !frame_fits(size)) {
        return -EAGAIN;
    }
    struct transfer transfer = transfer_of((guest_ptr)bytes, size, AT_CURRENT_OFFSET);
    long count = file_read(end, &transfer);
    if (count == -EIO) {
        /* Nobody has the terminal open. Closing it any sooner would hang up on the command. */
        return command->has_ended ? 0 : -EAGAIN;
    }
    return count;
}

bool outputs_serve(struct command *command) {
    static char bytes[LARGEST_PIECE] RARELY_USED;
    bool has_sent = false;
    for (int output = 0; output < OUTPUT_COUNT; output++) {
        long count = command->outputs[output] == NO_DESCRIPTOR
                         ? -EAGAIN
                         : read_output(command, output, bytes);
        if (count < 0) {
            continue;
        }
        frame_send((struct frame){.size = (uint32_t)count,
                                  .kind = FRAME_OUTPUT,
                                  .stream = (uint16_t)output,
                                  .command = command->number},
                   bytes);
        command->credit[output] -= count;
        command->owed[output] -= (uint32_t)smaller(command->owed[output], (size_t)count);
        if (count == 0) {
            stream_close(&command->outputs[output]);
        }
        has_sent = true;
    }
    return has_sent;
}

void outputs_count_owed(struct command *command) {
    for (int output = 0; output < OUTPUT_COUNT; output++) {
        AUTO_RELEASE struct description *end = description_hold(command->outputs[output]);
        command->owed[output] = end ? ring_used(end->endpoint) : 0;
    }
    command->has_counted_owed = true;
}
