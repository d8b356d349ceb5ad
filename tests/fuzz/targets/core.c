/*
 * The core service as the init of a PID namespace, and the launcher's wording of what it reports.
 *
 * The first step chooses a plan. Each further one is a request, a write to a table that core scans,
 * something that happens to a process or a standard stream, something that a manager does, or a
 * report that another service makes about a text of the guest's.
 */
#include "../harness/isolation.h"
#include "../harness/manager.h"
#include "../harness/turns.h"
#include "../harness/whole_memory.h"

#include "core/service.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/reports/event_log.h"
#include "lib/reports/messages.h"
#include "lib/service/live.h"
#include "lib/service/service.h"
#include "operations.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum step_kind {
    STEP_REQUEST,
    STEP_SCRIBBLE,
    STEP_ANNOUNCE,
    STEP_SIGNAL,
    STEP_FORWARD,
    STEP_TYPE,
    STEP_COMMANDS,
    STEP_UPDATE,
    STEP_OTHERS_REPORT,
    STEP_KINDS,
};

enum {
    PROCESS_COUNT = 4, /* the workload, the housekeeper and two more */
    LONGEST_TEXT = 3 * PATH_MAX,
    PLAN_AUDITS = 1,
    PLAN_KILLS = 2,
    PLAN_HAS_NO_NETWORK = 4,
    PLAN_BLOCKS_STAT = 8,
    PLAN_IS_MANAGED = 16,
    PLAN_HAS_DEBUGGER = 32,
    PLAN_LACKS_NAMESPACES = 64,
    GENTLE_SIGNAL = SIGVTALRM, /* It ends a sleeper, and libFuzzer has no handler for it. */
};

#define TIMES_8(text) text text text text text text text text

/* seeds/core.py reads this list. */
static const char *const words[] = {
    "/path",
    "not found",
    "\"",
    "\\",
    "%s%n",
    "\x1b[2J",
    "\xc2\x9b",
    "\xc3\xa9",
    "\xf0\x9f",
    "\xed\xa0\x80",
    TIMES_8(TIMES_8("\x01\xff\x01\xff")),
    TIMES_8(TIMES_8(TIMES_8("\x01\xff\x01\xff"))),
    NULL,
};

static const struct table tables[] = {
    TABLE(processes),
    FIELD(core),
    FIELD(core.requests),
    FIELD(core.new_processes),
    TABLE(endpoints),
    TABLE(watchers),
    FIELD(watcher_extent),
    TABLE(buckets),
    FIELD(foreground_group),
    FIELD(housekeeper_pid),
    FIELD(has_signal_descriptors),
    TABLE(reports.refusals),
    FIELD(net),
    TABLE_UP_TO(requests, 512),
    FIELD(process_extent),
};

/* The wording of a report depends on its mount. */
static struct plan_mount mounts[] = {
    {MOUNT_HOST, "/path", "/source", .origin = "a file"},
    {MOUNT_HOST, "/path", "/usr", .origin = "a file"},
    {MOUNT_HOST, "/", "/", .origin = "preset base"},
    {MOUNT_HOST, "/path", "/source", .from_flag = true, .origin = "a flag"},
    {MOUNT_IMAGE, "/", "/image", .origin = "a file"},
    {MOUNT_PROC, "/proc", "", .origin = "a file"},
    {MOUNT_HIDDEN, "/path", "", .origin = "a file"},
};

static struct core_setup setup;
static int terminals;
static int keyboard;
static int signals;
static int reports;
static int commands = -1; /* the manager's end */
static int messages;      /* The launcher's standard error, which stays when core closes its own. */
static bool has_ended_a_process;

static void check_failure(void) {
    expect(has_ended_a_process, "core fails only if the housekeeper has ended");
}

/* Returns one end, and puts the other in `*fd`. */
static int connect_to_core(int *fd) {
    int ends[2];
    need(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), "create a socket pair");
    *fd = ends[0];
    return ends[1];
}

static void add_parties(struct plan *chosen, uint8_t choice) {
    if (choice & PLAN_IS_MANAGED) {
        manager_start(chosen, &chosen->manager.core_fd);
        chosen->commands.is_set = true;
        commands = connect_to_core(&chosen->commands.socket_fd);
    }
    if (choice & PLAN_HAS_DEBUGGER) {
        connect_to_core(&chosen->debugger_fd);
    }
}

static void adopt_plan(uint8_t choice) {
    static const uint8_t first_eight[SYSCALL_LIMIT / 8] = {0xff};
    static struct plan_refusal refusal = {first_eight, "a cause", "allow {syscall}", true, true};
    static struct plan_condition condition = {.cause = "a cause", .hint = "a hint"};
    struct plan *chosen = turns_plan();
    chosen->audit = choice & PLAN_AUDITS;
    chosen->kill_on_violation = choice & PLAN_KILLS;
    chosen->network_mode = choice & PLAN_HAS_NO_NETWORK ? NETWORK_NONE : NETWORK_PROXY;
    chosen->operations &= choice & PLAN_BLOCKS_STAT ? ~(1ULL << OPERATION_CORE_STAT_STREAM) : ~0ULL;
    chosen->refusals = &refusal;
    chosen->conditions = &condition;
    chosen->refusal_count = chosen->condition_count = 1;
    chosen->events_fd = (int)need(memfd_create("events", 0), "create the events file");
    chosen->mounts = mounts;
    chosen->mount_count = sizeof mounts / sizeof *mounts;
    chosen->ports[0].origin = chosen->upstream.origin = chosen->gateway.origin = "a file";
    chosen->port_count = 1;
    layers.has_namespaces = !(choice & PLAN_LACKS_NAMESPACES);
    add_parties(chosen, choice);
}

static void print_as_launcher(const char *text, size_t size) {
    need(write(messages, text, size), "print a message");
}

/* A terminal, a pipe and a file. */
static void open_streams(void) {
    int ends[2];
    keyboard =
        (int)need(openat(terminals, "ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK), "open a terminal");
    need(ioctl(keyboard, TIOCSPTLCK, &(int){0}), "unlock a terminal");
    need(dup2(ioctl(keyboard, TIOCGPTPEER, O_RDWR | O_NOCTTY), STDIN_FILENO), "open a terminal");
    need(pipe(ends), "create a pipe");
    need(dup2(ends[1], STDOUT_FILENO), "create a pipe");
    messages = (int)need(memfd_create("messages", 0), "create the messages file");
    need(dup2(messages, STDERR_FILENO), "create the messages file");
    message_route = print_as_launcher;
}

static void start(uint8_t choice) {
    int ends[2];
    need(setsid(), "start a session");
    adopt_plan(choice);
    open_streams();
    need(pipe2(ends, O_NONBLOCK), "create a pipe");
    reports = ends[0];
    report_fd = ends[1];
    need(pipe(ends), "create a pipe");
    signals = ends[1];
    setup = (struct core_setup){.wake_fd = eventfd(0, EFD_NONBLOCK),
                                .signal_fd = ends[0],
                                .error_fd = -1,
                                .parent_fd = -1,
                                .workload_pid = FIRST_CHILD_PID};
    for (int i = 0; i < PROCESS_COUNT; i++) {
        sleeper_start();
    }
    shared->housekeeper_pid = FIRST_CHILD_PID + 1;
    on_failure = check_failure;
    core_main(&setup);
}

static void post_request(struct input *step) {
    uint32_t slot = (uint32_t)step_number(step);
    struct request *request = request_at(slot % MAX_THREADS);
    request->header.operation = OPERATION_CORE_REPORT + (uint32_t)step_number(step);
    request->header.syscall = (uint32_t)step_number(step);
    request->header.arguments[0] = step_number(step);
    request->header.arguments[1] = step_number(step);
    step_text(step, words, request->buffer, LONGEST_TEXT);
    request->header.process = request->header.pid = request->header.tid = slot;
    memcpy(request->header.name, request->buffer, sizeof request->header.name);
    atomic_store(&request->state, REQUEST_FOR_CORE);
    bitset_add(&shared->core.requests, slot);
}

static void announce_process(struct input *step) {
    uint32_t slot = (uint32_t)step_number(step);
    union process_status status = {.state = PROCESS_ALIVE};
    status.pid = (uint32_t)step_number(step);
    status.generation = (uint16_t)step_number(step);
    atomic_store(&shared->processes[slot % MAX_PROCESSES], status.word);
    bitset_add(&shared->core.new_processes, slot);
    atomic_store(step_number(step) ? &shared->core.will_look : &shared->core.must_look, 1);
}

/* Waits until it has had its effect, and leaves that for core to find. */
static void kill_process(pid_t pid, int number) {
    has_ended_a_process = true;
    if (kill(pid, number) == 0) {
        kill(pid, SIGCONT);
        waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    }
}

static void signal_process(struct input *step) {
    static bool is_stopped[PROCESS_COUNT];
    size_t index = (uint64_t)step_number(step) % PROCESS_COUNT;
    pid_t pid = FIRST_CHILD_PID + (pid_t)index;
    int64_t manner = step_number(step);
    if (manner == 0 || manner == 2) {
        kill_process(pid, manner == 0 ? SIGKILL : GENTLE_SIGNAL);
    } else if (!is_stopped[index] && setpgid(pid, pid) == 0 && kill(pid, SIGTSTP) == 0) {
        is_stopped[index] = true;
        waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WSTOPPED | WNOWAIT);
    }
}

/* The launcher is trusted, so this is only about where the guest's table sends a signal. */
static void forward_signal(struct input *step) {
    uint8_t message = SIGWINCH | (step_number(step) ? FORWARD_TO_GROUP : 0);
    need(write(signals, &message, 1), "forward a signal");
}

/* A terminal takes input in the background, and a look at its queue waits for that. */
static void type_line(void) {
    if (write(keyboard, "line\n", strlen("line\n")) > 0) {
        poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0);
    }
}

/* The manager writes to the socket of its commands, reads from it, or hangs up. */
static void use_commands(struct input *step) {
    char text[LONGEST_TEXT];
    int64_t manner = step_number(step);
    if (manner == 0) {
        send(commands, text, step_text(step, words, text, sizeof text), MSG_NOSIGNAL);
    } else if (manner == 1) {
        recv(commands, text, sizeof text, 0);
    } else {
        shutdown(commands, SHUT_WR);
    }
}

static void update(struct input *step) {
    if (plan->manager.is_set) {
        manager_write_plan((uint64_t)step_number(step) | 1, NULL, false);
        manager_send(LIVE_COMMIT);
    }
}

/* Empties the file, and returns how many lines it had. */
static size_t take_printable_lines(int fd) {
    static unsigned char text[1024 * 1024];
    size_t size = (size_t)need(pread(fd, text, sizeof text - 1, 0), "read what was written");
    size_t lines = 0;
    text[size] = '\0';
    for (size_t i = 0; i < size; i++) {
        bool is_control =
            text[i] < ' ' || text[i] == 0x7f || (text[i] == 0xc2 && text[i + 1] < 0xa0);
        expect(!is_control || text[i] == '\n', "no control character of the guest's is written");
        lines += text[i] == '\n';
    }
    need(ftruncate(fd, 0) | lseek(fd, 0, SEEK_SET), "empty a file");
    return lines;
}

static void word_as_launcher(const struct report *report) {
    event_log_record(report);
    print_report(report);
    expect(take_printable_lines(plan->events_fd) <= 1, "an event is one line");
    expect(take_printable_lines(messages) <= 2, "a message is a line and a hint");
}

/* The text starts with a slash, since fs names only absolute paths. */
static void report_as_other_service(struct input *step) {
    char text[LONGEST_TEXT] = "/";
    struct report_details details = {.text = text};
    details.kind = (enum report_kind)((uint64_t)step_number(step) % (REPORT_GATEWAY_FAILED + 1));
    uint64_t mount = (uint64_t)step_number(step);
    details.mount = mount < plan->mount_count ? &plan->mounts[mount] : NULL;
    details.detail = step_number(step);
    details.audited = plan->audit;
    step_text(step, words, text + 1, sizeof text - 1);
    report_send(&details);
    for (struct report report; report_receive(reports, &report);) {
        word_as_launcher(&report);
    }
}

static void take_step(struct input *step) {
    switch (input_number(step, 1) % STEP_KINDS) {
    case STEP_REQUEST:
        post_request(step);
        break;
    case STEP_SCRIBBLE:
        step_scribble(step, tables, sizeof tables / sizeof *tables);
        break;
    case STEP_ANNOUNCE:
        announce_process(step);
        break;
    case STEP_SIGNAL:
        signal_process(step);
        break;
    case STEP_FORWARD:
        forward_signal(step);
        break;
    case STEP_COMMANDS:
        use_commands(step);
        break;
    case STEP_UPDATE:
        update(step);
        break;
    case STEP_OTHERS_REPORT:
        report_as_other_service(step);
        break;
    default:
        type_line();
        break;
    }
    eventfd_write(setup.wake_fd, 1);
}

static void pass_reports_on(void) {
    for (struct report report; report_receive(reports, &report);) {
        expect(report.kind <= REPORT_READS_TERMINAL || report.kind == REPORT_SUSPENDED ||
                   report.kind == REPORT_STALLED,
               "a guest makes no report that is the services' own");
        word_as_launcher(&report);
    }
}

static void end_workload(void) {
    event_log_finish();
    event_log_write_totals(plan->events_fd);
    take_printable_lines(plan->events_fd);
    kill_process(FIRST_CHILD_PID, SIGKILL);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    AUTO_CLOSE int context = (int)need(fsopen("devpts", 0), "create terminals");
    need(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), "create terminals");
    terminals = (int)need(fsmount(context, 0, 0), "mount terminals");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct player player = {start, take_step, pass_reports_on, end_workload};
    int status = turns_play(&player, CLONE_NEWPID, data, size);
    expect(status == 128 + SIGKILL || status == 128 + GENTLE_SIGNAL || status == EXIT_VIOLATION ||
               status == EXIT_SANDBOX_FAILED,
           "core ends as the workload did, or says why not");
    return 0;
}
