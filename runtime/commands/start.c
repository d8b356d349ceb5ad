/* A command's process, from the housekeeper's fork until it executes its program. */
#include "commands/commands.h"

#include "dispatch.h"
#include "files/stream_copies.h"
#include "process/first.h"
#include "process/program_search.h"
#include "process/slots.h"
#include "requests.h"
#include "signals/signals.h"
#include "text.h"

#include <asm/ioctls.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_START = 126
};

static _Noreturn void give_up(const char *action, const char *subject) {
    char line[1024];
    struct text message = text_in(line, sizeof line);
    text_add(&message, action);
    text_add(&message, subject);
    report(REPORT_CANNOT_RUN, line);
    own_call(SYS_exit_group, EXIT_CANNOT_START);
    __builtin_unreachable();
}

static const char *next_text(const char **texts) {
    const char *text = *texts;
    *texts += strlen(text) + 1;
    return text;
}

static size_t length_of_name(const char *variable) {
    size_t length = 0;
    while (variable[length] && variable[length] != '=') {
        length++;
    }
    return length;
}

static bool is_named_in(const char *variable, const char *texts, uint32_t count) {
    size_t length = length_of_name(variable);
    for (uint32_t i = 0; i < count; i++) {
        const char *other = next_text(&texts);
        if (length_of_name(other) == length && memcmp(other, variable, length) == 0) {
            return true;
        }
    }
    return false;
}

/* The workload's own variables hold the values of its secrets, which no manager has. */
static void list_variables(const char **list, const char *texts, uint32_t count) {
    for (const char **inherited = first_environment; *inherited; inherited++) {
        if (!is_named_in(*inherited, texts, count)) {
            *list++ = *inherited;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        const char *variable = next_text(&texts);
        if (variable[length_of_name(variable)]) {
            *list++ = variable;
        }
    }
}

static const char **map_lists(const struct start *start) {
    size_t count = (size_t)start->argument_count + start->variable_count + 2;
    for (const char **inherited = first_environment; *inherited; inherited++) {
        count++;
    }
    long address = host(SYS_mmap, 0, count * sizeof(char *), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is_error(address)) {
        give_up("there is no memory for the command", "");
    }
    return (const char **)address;
}

static _Noreturn void run_program(const struct command *command, const struct start *start,
                                  const char *texts) {
    const char **arguments = map_lists(start);
    const char **variables = arguments + start->argument_count + 1;
    for (uint32_t i = 0; i < start->argument_count; i++) {
        arguments[i] = next_text(&texts);
    }
    list_variables(variables, texts, start->variable_count);
    struct script_prefix prefix;
    program_find_or_exit(arguments[0], variables, &prefix);
    bitset_add(&tables()->commands_with_program, command->place);
    ipc_wake_housekeeper();
    long error = exec_prepared(&prefix, (guest_ptr)arguments, (guest_ptr)variables);
    give_up(error == -E2BIG ? "the arguments or variables are too long for " : "cannot execute ",
            arguments[0]);
}

/* The exit code is an errno. */
static _Noreturn void copy_files(const struct start *start, const char *texts) {
    const char *path = next_text(&texts);
    long result = start->task == TASK_PACK ? archive_pack(path, start->argument_count > 1)
                                           : archive_unpack(path);
    own_call(SYS_exit_group, -result);
    __builtin_unreachable();
}

/* They are first copied beyond 2, because one may have the number that another is to get. */
static void take_streams(const int theirs[3], const struct start *start) {
    long copies[STREAM_COUNT];
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        copies[fd] = own_call(SYS_fcntl, theirs[fd], F_DUPFD_CLOEXEC, STREAM_COUNT);
    }
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        own_call(SYS_dup2, copies[fd], fd);
        if (start->connections[fd] == TO_TERMINAL) {
            own_call(SYS_ioctl, fd, TIOCSCTTY, 0);
        }
    }
    descriptors_close_on_exec();
}

static _Noreturn void become_command(const struct command *command, const struct start *start,
                                     const int theirs[3]) {
    struct thread *thread = current_thread();
    struct process_record *record = thread->process->record;
    const char *texts = (const char *)(start + 1);
    const char *directory = next_text(&texts);
    record->parent.word = 0; /* The housekeeper is hidden, so init stands for it. */
    memcpy(thread->name, "liteshield", sizeof "liteshield");
    own_call(SYS_setsid, 0);
    take_streams(theirs, start);
    record->limits[RLIMIT_NOFILE] = shared->boot.limits[RLIMIT_NOFILE];
    signals_start(shared->boot.ignored_signals, 0);
    if (own_call(SYS_chdir, shared->boot.workdir) < 0 && directory[0] != '/') {
        give_up("cannot enter the workdir ", shared->boot.workdir);
    }
    if (directory[0] && own_call(SYS_chdir, directory) < 0) {
        give_up("cannot enter the directory ", directory);
    }
    if (start->task == TASK_PROGRAM) {
        run_program(command, start, texts);
    }
    copy_files(start, texts);
}

long command_start(struct command *command, const struct start *start, size_t size) {
    int theirs[STREAM_COUNT] = {NO_DESCRIPTOR, NO_DESCRIPTOR, NO_DESCRIPTOR};
    long result = size > sizeof *start ? streams_open(command, start, theirs) : -EINVAL;
    if (result == 0) {
        /* The child inherits it, so it counts as the command's from its first instruction. */
        current_process()->record->command = command->number;
        result = process_fork();
        if (result == 0) {
            become_command(command, start, theirs);
        }
        current_process()->record->command = 0;
        processes_expect_death();
    }
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        stream_close(&theirs[fd]);
    }
    return result;
}
