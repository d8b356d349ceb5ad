/* Pseudo-terminals: opening and closing their two sides, and reading and writing them. */
#include "terminals/terminals.h"

#include "clock.h"
#include "files/ends.h"
#include "files/ownership.h"
#include "files/stream.h"
#include "process/credentials.h"
#include "requests.h"
#include "wait.h"

#include <asm/termbits.h>
#include <poll.h>
#include <signal.h>

enum {
    CHUNK_SIZE = 1024,
    USUAL_MODE = 0620,
    NANOS_PER_TENTH = 100 * 1000 * 1000,
};

static void set_listed(uint32_t number, bool listed) {
    if (listed) {
        set_bit(shared->terminals, number);
    } else {
        atomic_fetch_and(&shared->terminals[number / 64], ~bit_of(number));
    }
}

void terminals_start(void) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (shared->boot.streams[stream].terminal) {
            terminal_at(CALLERS_TERMINAL)->session = INIT_PID;
            terminal_at(CALLERS_TERMINAL)->foreground = shared->boot.workload_pid;
            shared->terminal_entries[CALLERS_TERMINAL] =
                (struct terminal_entry){{shared->boot.uid, shared->boot.gid},
                                        USUAL_MODE,
                                        INIT_PID,
                                        shared->boot.workload_pid};
            set_listed(CALLERS_TERMINAL, true);
        }
    }
}

void terminal_count(const struct description *description, int change) {
    struct terminal *terminal = terminal_of(description);
    *(is_master(description) ? &terminal->masters : &terminal->slaves) += (uint32_t)change;
    if (is_master(description)) {
        set_listed(description->object, change > 0);
    }
    if (is_master(description) && change < 0) {
        terminal_hang_up(terminal);
    }
    endpoint_raise(description->endpoint, &current_thread()->wakeups);
}

/* With the lock held. */
static long open_side(enum device side, uint32_t number, uint32_t flags,
                      struct description **opened) {
    struct description *description = end_describe(terminal_at(number)->endpoint, KIND_PATH, flags);
    if (!description) {
        return -ENFILE;
    }
    description->device = side;
    description->object = number;
    description->kind = KIND_TERMINAL;
    terminal_count(description, 1);
    *opened = description;
    return 0;
}

static long open_master(uint32_t flags, struct description **opened) {
    for (uint32_t number = CALLERS_TERMINAL + 1; number < MAX_TERMINALS; number++) {
        struct terminal *terminal = terminal_at(number);
        if (terminal->masters == 0 && terminal->slaves == 0) {
            discipline_reset(terminal);
            *entry_of(terminal) = (struct terminal_entry){
                .owner = {current_credentials()->user.file, current_credentials()->group.file},
                .mode = USUAL_MODE};
            terminal->is_locked = true;
            terminal->endpoint = end_allocate(RING_SIZE);
            return open_side(DEVICE_TERMINAL_MASTER, number, flags, opened);
        }
    }
    return -ENOSPC;
}

static long open_slave(uint32_t number, uint32_t flags, struct description **opened) {
    struct terminal *terminal = terminal_at(number);
    if (number == CALLERS_TERMINAL) {
        int stream = stream_find_terminal();
        *opened = stream < 0 ? NULL : stream_open((uint32_t)stream, flags);
        return *opened ? 0 : -ENXIO;
    }
    if (has_hung_up(terminal) || terminal->is_locked) {
        return -EIO;
    }
    terminal->has_had_slave = true;
    return open_side(DEVICE_TERMINAL_SLAVE, number, flags, opened);
}

static long open_controlling(uint32_t flags, struct description **opened) {
    for (uint32_t number = 0; number < MAX_TERMINALS; number++) {
        if (terminal_exists(number) && terminal_is_controlling(terminal_at(number))) {
            return open_slave(number, flags, opened);
        }
    }
    return -ENXIO;
}

long terminal_open(enum device device, uint32_t number, uint32_t flags, bool may_control,
                   struct description **opened) {
    long result;
    tables_lock();
    if (device == DEVICE_TERMINAL_SLAVE) {
        result = open_slave(number, flags, opened);
    } else {
        result = (device == DEVICE_TERMINAL ? open_controlling : open_master)(flags, opened);
    }
    if (result == 0 && device == DEVICE_TERMINAL_SLAVE && may_control && is_readable(*opened)) {
        terminal_take_control(terminal_at(number), false);
    }
    tables_unlock();
    return result;
}

struct file_status terminal_slave_status(uint32_t number) {
    const struct terminal_entry *entry = entry_of(terminal_at(number));
    return (struct file_status){
        .inode = number + 3,
        .mode = S_IFCHR | (entry->mode & 07777),
        .links = 1,
        .uid = entry->owner.uid,
        .gid = entry->owner.gid,
        .block_size = 1024,
        .device_minor = DEVPTS_MINOR,
        .special_major = TERMINAL_SLAVE_MAJOR,
        .special_minor = number,
    };
}

struct file_status terminal_describe(const struct description *description) {
    struct file_status status = terminal_slave_status(description->object);
    if (is_master(description)) {
        status.inode = 2;
        status.mode = S_IFCHR | 0666;
        status.special_major = 5;
        status.special_minor = 2;
    }
    return status;
}

long terminal_change(uint32_t number, const struct change *change) {
    if (change->kind == CHANGE_TIMES) {
        return unsupported("changing the times of a terminal", -EPERM);
    }
    struct terminal_entry *entry = entry_of(terminal_at(number));
    return ownership_change(&entry->owner, &entry->mode, change);
}

struct terminal_call {
    struct terminal *terminal;
    struct transfer *transfer;
};

static bool slaves_are_gone(const struct terminal *terminal) {
    return terminal->has_had_slave && terminal->slaves == 0;
}

/* In packet mode a read is a byte of events, or a zero and then output. Says if it is complete. */
static bool start_packet(struct terminal *terminal, struct transfer *transfer, long *result) {
    uint8_t events = terminal->packet_events;
    if (!terminal->sends_packets || (!events && ring_used(terminal->endpoint) == 0)) {
        return false;
    }
    terminal->packet_events = 0;
    *result = transfer_store(transfer, &events, sizeof events);
    return events || *result < 0 || transfer->left == 0;
}

static long try_read_output(void *context) {
    const struct terminal_call *call = context;
    uint32_t endpoint = call->terminal->endpoint;
    long result = 0;
    tables_lock();
    if (start_packet(call->terminal, call->transfer, &result)) {
        tables_unlock();
        return result;
    }
    result = ring_drain(endpoint, 0, RING_SIZE, call->transfer);
    if (result > 0) {
        ring_consume(endpoint, (uint32_t)result, &current_thread()->wakeups);
        endpoint_raise(endpoint, &current_thread()->wakeups);
    } else if (result == 0) {
        result = slaves_are_gone(call->terminal) ? -EIO : -EAGAIN;
    }
    tables_unlock();
    return result;
}

static long try_type(void *context) {
    const struct terminal_call *call = context;
    long result = 0;
    while (call->transfer->left > 0 && result == 0) {
        int signal = 0;
        tables_lock();
        for (int i = 0; i < CHUNK_SIZE && call->transfer->left > 0 && result == 0 && !signal; i++) {
            uint8_t byte = 0;
            result = discipline_accepts_input(call->terminal)
                         ? transfer_load(call->transfer, &byte, 1)
                         : -EAGAIN;
            signal = result == 0 ? discipline_type(call->terminal, byte) : 0;
        }
        tables_unlock();
        if (signal) {
            terminal_signal_foreground(call->terminal, signal);
        }
    }
    return result;
}

static long try_print(void *context) {
    const struct terminal_call *call = context;
    long result = 0;
    while (call->transfer->left > 0 && result == 0) {
        uint8_t bytes[CHUNK_SIZE];
        size_t size = smaller(call->transfer->left, sizeof bytes);
        tables_lock();
        if (has_hung_up(call->terminal)) {
            result = -EIO;
        } else {
            result = discipline_accepts_output(call->terminal)
                         ? transfer_load(call->transfer, bytes, size)
                         : -EAGAIN;
        }
        if (result == 0) {
            discipline_print(call->terminal, bytes, size);
        }
        tables_unlock();
    }
    return result;
}

static long try_read_input(void *context) {
    const struct terminal_call *call = context;
    long result =
        has_hung_up(call->terminal) ? -EIO : terminal_check_foreground(call->terminal, SIGTTIN);
    if (result == 0) {
        tables_lock();
        result = discipline_input_is_ready(call->terminal)
                     ? discipline_read(call->terminal, call->transfer)
                     : -EAGAIN;
        tables_unlock();
    }
    return result;
}

/* Without lines, VMIN and VTIME say how many bytes to wait for, and for how long. */
static long read_input(const struct description *description, struct terminal_call *call) {
    const struct terminal_modes *modes = &call->terminal->modes;
    struct transfer *transfer = call->transfer;
    size_t least = modes->local & ICANON ? 1 : modes->characters[VMIN];
    int64_t patience =
        modes->local & ICANON ? 0 : modes->characters[VTIME] * (int64_t)NANOS_PER_TENTH;
    if (least == 0) {
        long result =
            patience ? attempt_or_wait(description, transfer->flags, patience, try_read_input, call)
                     : try_read_input(call);
        return result == -EAGAIN && (!patience || may_wait(description, transfer->flags)) ? 0
                                                                                          : result;
    }
    long result = attempt_or_wait(description, transfer->flags, 0, try_read_input, call);
    while (result == 0 && transfer->done > 0 && transfer->done < least && transfer->left > 0) {
        result = attempt_or_wait(description, transfer->flags, patience, try_read_input, call);
    }
    return result;
}

static long terminal_read(struct description *description, struct transfer *transfer) {
    struct terminal_call call = {terminal_of(description), transfer};
    if (transfer->left == 0 || has_hung_up(call.terminal)) {
        return 0;
    }
    return is_master(description) ? end_run(description, transfer, 0, try_read_output, &call)
                                  : transfer_result(transfer, read_input(description, &call));
}

static long terminal_write(struct description *description, struct transfer *transfer) {
    struct terminal_call call = {terminal_of(description), transfer};
    if (is_master(description)) {
        return end_run(description, transfer, 0, try_type, &call);
    }
    long result =
        call.terminal->modes.local & TOSTOP ? terminal_check_foreground(call.terminal, SIGTTOU) : 0;
    return result < 0 ? result : end_run(description, transfer, 0, try_print, &call);
}

static uint32_t terminal_poll(struct description *description, uint32_t wanted) {
    (void)wanted;
    const struct terminal *terminal = terminal_of(description);
    if (is_master(description)) {
        return (ring_used(terminal->endpoint) ? POLLIN : 0) |
               (terminal->packet_events ? POLLIN | POLLPRI : 0) |
               (discipline_accepts_input(terminal) ? POLLOUT : 0) |
               (slaves_are_gone(terminal) ? POLLHUP : 0);
    }
    if (has_hung_up(terminal)) {
        return POLLIN | POLLOUT | POLLERR | POLLHUP;
    }
    const struct terminal_modes *modes = &terminal->modes;
    bool waits_for_more =
        !(modes->local & ICANON) && !modes->characters[VTIME] &&
        terminal->input.line_start - terminal->input.taken < modes->characters[VMIN];
    return (discipline_input_is_ready(terminal) && !waits_for_more ? POLLIN : 0) |
           (discipline_accepts_output(terminal) ? POLLOUT : 0);
}

const struct file_operations terminal_operations = {
    .read = terminal_read,
    .write = terminal_write,
    .poll = terminal_poll,
};
