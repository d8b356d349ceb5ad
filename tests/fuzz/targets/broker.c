/*
 * The host engine's broker and that of `liteshield switch`, each from its `main` on, between a real
 * workload with a real filter, harness/workload.h, and harness/outside.h.
 *
 * The first step chooses a plan. Each further one is something that one of the workload's threads
 * or a peer outside does. A step can also lie in wait for the broker's next answer, and then signal
 * the caller, or change the descriptor and the address of a call that is about to go ahead.
 */
#include "../harness/isolation.h"
#include "../harness/outside.h"
#include "../harness/turns.h"
#include "../harness/workload_steps.h"

#include "host/mount_table.h"
#include "host/network.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/landlock.h"
#include "lib/mounts/builder.h"
#include "lib/network/listeners.h"
#include "lib/service/events.h"
#include "lib/service/handover.h"
#include "lib/service/report.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TREE "/scratch/tree"

enum plan_choice {
    PLAN_PROXY,
    PLAN_SWITCH,
    PLAN_CONTAINER, /* which switches without Landlock */
    PLAN_COMPOSED,  /* with a peer socket and a peer */
    PLAN_JOINED,
    PLAN_AUDIT,
    PLAN_CLOSED, /* with no network, and an end to the sandbox at the first refusal */
    PLAN_COUNT,
};

enum {
    MAX_RULES = 32,
    IMPERSONATOR_YIELDS = 16,
};

int broker_main(int argc, char **argv);
int container_main(int argc, char **argv);

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
int __real_poll(struct pollfd *sources, nfds_t count, int timeout);
int __wrap_poll(struct pollfd *sources, nfds_t count, int timeout);
int __real_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument);
const struct handover *__wrap_handover_take(int argc, char **argv);
void __wrap_plan_read(int fd, struct plan *loaded);
// NOLINTEND(bugprone-reserved-identifier)

static struct handover handover;
static bool can_fence;
static bool is_container;
static pid_t broker;
static int init_sockets[2];
static int mount_table;
static int alive = -1;

/* What lies in wait for the next answer. */
static bool interrupts_answer;
static struct input swap;

/* ---- In place of the launcher and init ---- */

static void add_call_rules(struct plan *chosen, bool has_network) {
    static const uint32_t socket_calls[] = {SYS_connect, SYS_bind, SYS_listen, SYS_getsockname,
                                            SYS_getpeername};
    static const struct {
        enum call_verdict verdict;
        int error;
    } verdicts[] = {[ARGUMENT_AUDITED] = {CALL_AUDITED},
                    [ARGUMENT_REFUSED] = {CALL_REFUSED, EPERM},
                    [ARGUMENT_WITHHELD] = {CALL_WITHHELD, EACCES},
                    [ARGUMENT_ABSENT] = {CALL_ABSENT, ENOSYS}};
    static struct comparison comparisons[ARGUMENT_WITHOUT_RULE];
    static struct plan_call_rule rules[MAX_RULES];
    struct plan_call_rule *next = chosen->host.rules = rules;
    for (size_t value = ARGUMENT_AUDITED; value < ARGUMENT_WITHOUT_RULE; value++) {
        comparisons[value] = (struct comparison){0, TEST_EQUAL, UINT64_MAX, value};
        *next++ = (struct plan_call_rule){judged_call, verdicts[value].verdict, &comparisons[value],
                                          1, .error = verdicts[value].error};
    }
    comparisons[0] = (struct comparison){0, TEST_AT_MOST, UINT64_MAX, ARGUMENT_AUDITED};
    *next++ = (struct plan_call_rule){judged_call, CALL_ALLOWED, comparisons, 1};
    for (size_t i = 0; i < watched_call_count; i++) {
        *next++ = (struct plan_call_rule){watched_calls[i], CALL_WATCHED};
    }
    for (size_t i = 0; has_network && i < sizeof socket_calls / sizeof *socket_calls; i++) {
        *next++ = (struct plan_call_rule){socket_calls[i], CALL_SOCKET};
    }
    chosen->host.rule_count = (size_t)(next - rules);
}

/* The broker sees the workload's root under its whole path. */
static void add_mounts(struct plan *chosen) {
    static struct plan_mount mounts[] = {
        {MOUNT_HOST, TREE "/ro"},
        {MOUNT_HOST, TREE "/rw", .writable = true},
        {MOUNT_HOST, TREE "/audited", .writable = true, .audited = true},
        {MOUNT_HIDDEN, TREE "/hidden"},
    };
    chosen->mounts = mounts;
    chosen->mount_count = sizeof mounts / sizeof *mounts;
    mount_table = mount_table_create();
    for (size_t i = 0; i < chosen->mount_count; i++) {
        mount_table_set(&mounts[i], mounts[i].path);
    }
}

static void add_ports(struct plan *chosen) {
    const struct address hosts[] = {address_loopback(true), address_v4(192, 0, 2, 1)};
    for (size_t i = 0; i < sizeof hosts / sizeof *hosts; i++) {
        for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
            chosen->ports[chosen->port_count++] =
                (struct plan_port){"", PUBLISHED_PORT, CIDR_PORT,
                                   "", protocol,       address_at_port(hosts[i], PUBLISHED_PORT)};
        }
    }
}

static void adopt_plan(enum plan_choice choice) {
    static struct plan_peer peers[] = {{.name = "db"}, {.name = "web"}};
    struct plan *chosen = turns_plan();
    chosen->engine = ENGINE_HOST;
    chosen->audit = choice == PLAN_AUDIT;
    chosen->kill_on_violation = choice == PLAN_CLOSED;
    if (is_container || (choice == PLAN_SWITCH && can_fence)) {
        chosen->network_mode = NETWORK_SWITCH;
    }
    add_call_rules(chosen, choice != PLAN_CLOSED);
    add_mounts(chosen);
    if (choice != PLAN_CLOSED) {
        outside_add_rules(chosen, choice == PLAN_COMPOSED);
        add_ports(chosen);
    }
    if (choice == PLAN_COMPOSED) {
        peers[0].address = address_v4(198, 51, 100, 7);
        peers[1].address = address_v4(198, 51, 100, 8);
        chosen->peers = peers;
        chosen->peer_count = sizeof peers / sizeof *peers;
        chosen->peer_socket =
            (struct plan_peer_socket){PEERS_SOURCE, "web", false, .shared_fd = -1};
    } else if (choice == PLAN_JOINED) {
        chosen->peer_socket = (struct plan_peer_socket){PEERS_SOURCE, "db", true, .shared_fd = -1};
    }
}

/* In the workload. The broker finds all of it waiting. */
static void announce(int network_fd, int listener) {
    if (!is_container && plan_uses_host_network(plan)) {
        send_descriptor(init_sockets[1], network_fd);
    }
    if (!is_container) {
        send_descriptor(init_sockets[1], mount_table);
    }
    send_descriptor(init_sockets[1], listener);
    close(listener);
}

const struct handover *__wrap_handover_take(int argc, char **argv) {
    (void)argc;
    (void)argv;
    return &handover;
}

void __wrap_plan_read(int fd, struct plan *loaded) {
    (void)fd;
    *loaded = *plan;
}

/* A container's broker words its own denials, which would fill the log. */
static void print_only_errors(const char *text, size_t size) {
    if (memmem(text, size, "liteshield: error", strlen("liteshield: error"))) {
        need(write(STDERR_FILENO, text, size), "print a message");
    }
}

static void run_for_container(pid_t workload) {
    char path[32];
    char control[16];
    char network[16];
    (void)snprintf(path, sizeof path, "/proc/%d/ns/net", workload);
    (void)snprintf(control, sizeof control, "%d", init_sockets[0]);
    (void)snprintf(network, sizeof network, "%ld", need(open(path, O_RDONLY), path));
    report_counts = NULL;
    message_route = print_only_errors;
    container_main(4, (char *[]){"", "-1", control, network, NULL});
}

static void run_for_sandbox(void) {
    int ends[2];
    need(pipe(ends), "create a pipe");
    alive = ends[1];
    handover.broker = (struct broker_setup){init_sockets[0], ends[0]};
    handover.net.gateway_fd = -1;
    listeners_open(&handover.net);
    broker_main(0, NULL);
}

static void start(uint8_t choice) {
    static struct workload_setup setup = {
        .root = TREE, .announce = announce, .check = workload_check_sockets};
    child_report_on_standard_error();
    broker = getpid();
    AUTO_CLOSE int procfs = make_procfs(NULL, 0);
    attach_mount(procfs, AT_FDCWD, "/proc");
    setup.is_container = is_container = choice % PLAN_COUNT == PLAN_CONTAINER;
    adopt_plan(choice % PLAN_COUNT);
    need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, init_sockets), "create a socket pair");
    pid_t workload = workload_start(&setup);
    outside_listen();
    if (is_container) {
        run_for_container(workload);
    } else {
        run_for_sandbox();
    }
}

/* ---- Turns ---- */

/* A child that makes a call in the workload's place gets the CPU, but it may block. */
static void let_impersonator_run(void) {
    siginfo_t ended = {0};
    for (int i = 0; i < IMPERSONATOR_YIELDS && !ended.si_pid &&
                    waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT | __WCLONE) == 0;
         i++) {
        sched_yield();
    }
}

int __wrap_poll(struct pollfd *sources, nfds_t count, int timeout) {
    bool is_brokers = sources[0].fd == event_set || (count > 1 && sources[1].fd == event_set);
    if (!is_brokers) {
        return __real_poll(sources, count, timeout);
    }
    let_impersonator_run();
    workload_settle();
    int ready = __real_poll(sources, count, 0);
    return turns_take_if_idle(ready, timeout) ? __real_poll(sources, count, 0) : ready;
}

static void spring_traps(const struct seccomp_notif_resp *answer) {
    if (interrupts_answer) {
        interrupts_answer = false;
        workload_interrupt();
    }
    if (swap.next && answer->flags & SECCOMP_USER_NOTIF_FLAG_CONTINUE &&
        workload_has_two_threads()) {
        workload_perform(1, workload_swap_arguments, swap);
        swap.next = NULL;
    }
}

int __wrap_ioctl(int fd, unsigned long request, void *argument) {
    if (request == SECCOMP_IOCTL_NOTIF_SEND && getpid() == broker) {
        spring_traps(argument);
    }
    return __real_ioctl(fd, request, argument);
}

/* With a peer, the broker's working directory is that of the peer sockets. */
static void connect_client(struct input *step) {
    outside_connect(step, "web");
}

static void pass_time(struct input *step) {
    turns_pass_time((uint16_t)step_number(step));
}

static void interrupt(struct input *step) {
    interrupts_answer = step_number(step) % 2;
    if (!interrupts_answer) {
        workload_interrupt();
    }
}

static void prepare_swap(struct input *step) {
    swap = *step;
}

/* seeds/broker.py has the same order. These follow the workload's. */
static void (*const actions[])(struct input *step) = {
    connect_client, outside_send, outside_receive, outside_end,
    outside_answer, pass_time,    interrupt,       prepare_swap,
};

/* The first byte's highest bit chooses the thread. */
static void take_step(struct input *step) {
    uint64_t kind = input_number(step, 1);
    size_t index = (kind & INT8_MAX) % (workload_action_count + sizeof actions / sizeof *actions);
    if (index < workload_action_count) {
        workload_perform(kind > INT8_MAX, workload_actions[index], *step);
    } else {
        actions[index - workload_action_count](step);
    }
}

static void check(void) {
    outside_accept(!plan->audit);
}

static void end_workload(void) {
    workload_end();
    close_if_open(&alive);
}

static void plant_tree(void) {
    static const char *const folders[] = {TREE, TREE "/ro", TREE "/rw", TREE "/audited",
                                          TREE "/hidden"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        char path[PATH_MAX];
        need(mkdir(folders[i], 0755), folders[i]);
        (void)snprintf(path, sizeof path, "%s/file", folders[i]);
        write_file(path, "text");
        (void)snprintf(path, sizeof path, "%s/link", folders[i]);
        need(symlink("/ro/file", path), path);
    }
    AUTO_CLOSE int tree = (int)need(copy_mounts(AT_FDCWD, TREE), "copy a mount");
    make_mount_read_only(tree);
    attach_mount(tree, AT_FDCWD, TREE);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    outside_prepare();
    plant_tree();
    workload_learn_host();
    can_fence = landlock_find_abi() >= ABI_WITH_TCP;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct player player = {start, take_step, check, end_workload};
    expect(turns_play(&player, CLONE_NEWPID, data, size) == 0, "the broker ends without failing");
    return 0;
}
