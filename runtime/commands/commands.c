#include "commands/commands.h"

#include "dispatch.h"
#include "ipc/waiting.h"
#include "process/slots.h"
#include "process/stopping.h"
#include "requests.h"
#include "signals/signals.h"
#include "wait.h"

#include <asm/ioctls.h>

enum {
    MAX_COMMANDS = 4096,
    ROOM_FOR_NEWS = 8 * sizeof(struct frame),
    /* After a command has ended, what it has left may still add to its output for so long. */
    GRACE_NANOS = 300 * 1000 * 1000,
    LOOK_AGAIN_NANOS = 200 * 1000,
};

static struct command commands[MAX_COMMANDS] RARELY_USED;
static uint32_t extent;

static struct command *find(uint32_t number) {
    for (struct command *command = commands; command < commands + extent; command++) {
        if (command->number == number) {
            return command;
        }
    }
    return !number && extent < MAX_COMMANDS ? &commands[extent++] : NULL;
}

static void start(uint32_t number, const struct start *request, size_t size) {
    struct command *command = find(0);
    long pid = -EAGAIN;
    if (command) {
        *command = (struct command){
            .number = number,
            .place = (uint32_t)(command - commands),
            .input = NO_DESCRIPTOR,
            .outputs = {NO_DESCRIPTOR, NO_DESCRIPTOR, NO_DESCRIPTOR},
            .credit = {FIRST_CREDIT, FIRST_CREDIT, FIRST_CREDIT},
        };
        bitset_remove(&tables()->commands_with_program, command->place);
        pid = command_start(command, request, size);
        command->pid = (int)pid;
    }
    if (command && pid < 0) {
        streams_close(command);
        command->number = 0;
    }
    if (pid < 0) {
        frame_send((struct frame){.kind = FRAME_STARTED, .command = number, .value = (int32_t)pid},
                   NULL);
    }
}

static void announce(struct command *command) {
    bool has_program = bitset_has(&tables()->commands_with_program, command->place);
    if (!command->is_announced && (has_program || command->has_ended)) {
        command->is_announced = true;
        frame_send((struct frame){.kind = FRAME_STARTED,
                                  .command = command->number,
                                  .value = has_program ? command->pid : 0},
                   NULL);
    }
}

static void signal_command(struct command *command, enum reach reach, int number) {
    command->is_doomed |= reach == REACH_ALL;
    if (command->has_ended) {
        return;
    }
    if (reach != REACH_GROUP || send_signal(-command->pid, 0, number) < 0) {
        send_signal(command->pid, 0, number);
    }
}

static void obey(const struct frame *frame, char *payload) {
    if (frame->kind == FRAME_START) {
        start(frame->command, (const struct start *)payload, frame->size);
        return;
    }
    struct command *command = find(frame->command);
    uint32_t output = frame->stream % OUTPUT_COUNT;
    if (!command) {
        return;
    }
    switch (frame->kind) {
    case FRAME_INPUT:
        input_take(command, payload, frame->size);
        break;
    case FRAME_CREDIT:
        command->credit[output] += frame->value;
        break;
    case FRAME_CLOSE:
        stream_close(&command->outputs[output]);
        if (output == OUTPUT_TERMINAL && command->input_is_terminal) {
            stream_close(&command->input);
        }
        break;
    case FRAME_SIGNAL:
        signal_command(command, (enum reach)frame->stream, frame->value);
        break;
    default:
        own_call(SYS_ioctl, command->outputs[OUTPUT_TERMINAL], TIOCSWINSZ, payload);
        break;
    }
}

/* Core wakes the housekeeper when any process has died. */
static void collect_children(void) {
    for (siginfo_t ended = {0}; extent > 0; ended.si_pid = 0) {
        if (host(SYS_waitid, P_ALL, 0, &ended, WEXITED | WNOHANG) < 0 || !ended.si_pid) {
            return;
        }
        processes_reap_child(ended.si_pid);
        for (struct command *command = commands; command < commands + extent; command++) {
            if (command->number && !command->has_ended && command->pid == ended.si_pid) {
                command->has_ended = true;
                command->status = wait_status_of(&ended);
                command->grace_ends = deadline_after(GRACE_NANOS);
                command->may_have_met_limit = command->status != 0;
            }
        }
    }
}

/* Returns whether any is left. One that is being forked has no ID yet, and is killed next time. */
static bool kill_descendants(const struct command *command) {
    bool is_any_left = false;
    processes_expect_death();
    for (uint32_t slot = 1; slot < atomic_load(&shared->process_extent); slot++) {
        union process_status status = process_status(slot);
        if (status.state != PROCESS_FREE && process_record_at(slot)->command == command->number) {
            is_any_left = true;
            if (status.state == PROCESS_ALIVE) {
                process_signal((int)status.pid, SIGKILL);
            }
        }
    }
    return is_any_left;
}

static bool has_open_output(const struct command *command, bool only_if_owed) {
    for (int output = 0; output < OUTPUT_COUNT; output++) {
        if (command->outputs[output] != NO_DESCRIPTOR && (command->owed[output] || !only_if_owed)) {
            return true;
        }
    }
    return false;
}

/* The manager is to hear of a command's denials before its end. */
static bool are_reports_due(const struct command *command) {
    uint32_t waiting = atomic_load(&shared->reports.sent) - atomic_load(&shared->reports.printed);
    return (int32_t)waiting > 0 && time_until(command->grace_ends) > 0;
}

/* Returns when it must be looked at again. */
static int64_t report_end(struct command *command) {
    if (has_open_output(command, false) && !command->has_counted_owed) {
        if (time_until(command->grace_ends) > 0) {
            return command->grace_ends;
        }
        outputs_count_owed(command);
        return 0;
    }
    if (has_open_output(command, true) || !frame_fits(ROOM_FOR_NEWS)) {
        return NO_DEADLINE;
    }
    if (command->may_have_met_limit) {
        command->may_have_met_limit = false;
        report_detailed(REPORT_COMMAND_FAILED, (int)command->number, "");
    }
    if (are_reports_due(command)) {
        return deadline_after(LOOK_AGAIN_NANOS);
    }
    command->is_reported = true;
    frame_send(
        (struct frame){.kind = FRAME_ENDED, .command = command->number, .value = command->status},
        NULL);
    return NO_DEADLINE;
}

static int64_t serve(struct command *command) {
    if (!frame_fits(ROOM_FOR_NEWS)) {
        return NO_DEADLINE;
    }
    announce(command);
    input_serve(command);
    int64_t next = outputs_serve(command) ? 0 : NO_DEADLINE;
    if (command->is_doomed && kill_descendants(command)) {
        return next ? deadline_after(LOOK_AGAIN_NANOS) : next;
    }
    if (command->has_ended && !command->is_reported) {
        next = (int64_t)smaller((size_t)next, (size_t)report_end(command));
    }
    if (command->is_reported && !has_open_output(command, false)) {
        streams_close(command);
        command->number = 0;
    }
    return next;
}

static bool is_ready(void) {
    static bool has_said_so;
    if (!has_said_so && atomic_load(&tables()->is_set_up)) {
        has_said_so = true;
        current_process()->record->limits[RLIMIT_NOFILE].rlim_cur = MAX_DESCRIPTORS;
        host(SYS_rt_sigaction, SIGCHLD, &(struct signal_action){0}, NULL, sizeof(uint64_t));
        frame_send((struct frame){.kind = FRAME_READY}, NULL);
    }
    return has_said_so;
}

int64_t commands_serve(void) {
    if (!shared->boot.takes_commands || !is_ready()) {
        return NO_DEADLINE;
    }
    struct frame frame;
    char *payload;
    wait_on(COMMANDS_GUEST_ENDPOINT);
    collect_children();
    while (frame_fits(ROOM_FOR_NEWS) && frame_receive(&frame, &payload)) {
        obey(&frame, payload);
    }
    /* Each turn starts with another, so that none has the channel's room to itself. */
    static uint32_t turn;
    int64_t next = NO_DEADLINE;
    turn++;
    for (uint32_t i = 0; i < extent; i++) {
        struct command *command = &commands[(turn + i) % extent];
        if (command->number) {
            next = (int64_t)smaller((size_t)next, (size_t)serve(command));
        }
    }
    frames_flush();
    return next;
}
