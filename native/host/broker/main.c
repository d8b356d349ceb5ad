/*
 * The broker holds the listener of the workload's filter. It lets a call go ahead only on the word
 * of its number and registers, which the guest cannot change meanwhile, never of guest memory.
 */
#include "host/broker/callers.h"
#include "host/broker/outside.h"
#include "host/broker/watch.h"
#include "host/mount_table.h"
#include "host/network.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"
#include "lib/service/handover.h"
#include "lib/service/outcome.h"

#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 32,
    MAX_KEPT_DESCRIPTORS = 256,
    ARGUMENTS_TEXT_SIZE = MAX_COMPARISONS * sizeof ", arg0=0xffffffffffffffff",
    TEXT_SIZE = 256,
    NOTIF_SET_FLAGS = 0x40082104, /* Linux 6.6 */
    NOTIF_SYNC_WAKE_UP = 1,
};

_Static_assert(ARGUMENTS_TEXT_SIZE <= TEXT_SIZE, "a report's text holds all the arguments");

static int listener = -1;
static int init_socket = -1;
static uint64_t *hits; /* for each rule */
static size_t first_rules[SYSCALL_LIMIT];

static bool matches(const struct plan_call_rule *rule, const struct seccomp_data *data) {
    for (size_t i = 0; i < rule->comparison_count; i++) {
        const struct comparison *comparison = &rule->comparisons[i];
        if (!comparison_holds(comparison, data->args[comparison->index])) {
            return false;
        }
    }
    return true;
}

static void answer(const struct seccomp_notif *call, int error) {
    struct seccomp_notif_resp response = {
        .id = call->id, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response); /* It may have been killed meanwhile. */
}

/* The arguments that the rule is about. */
static void spell_arguments(const struct plan_call_rule *rule, const struct seccomp_data *data,
                            char text[ARGUMENTS_TEXT_SIZE]) {
    unsigned compared = 0;
    for (size_t i = 0; i < rule->comparison_count; i++) {
        compared |= 1U << rule->comparisons[i].index;
    }
    char *end = text;
    *end = '\0';
    for (unsigned index = 0; index < MAX_COMPARISONS; index++) {
        if (compared >> index & 1) {
            end += sprintf(end, "%sarg%u=%#llx", end > text ? ", " : "", index, data->args[index]);
        }
    }
}

/* The broker's filter lets it read a path from a caller only then. */
static bool watches_paths(void) {
    for (size_t i = 0; i < plan->host.rule_count; i++) {
        if (plan->host.rules[i].verdict == CALL_WATCHED) {
            return true;
        }
    }
    return false;
}

/* Returns false unless the call would start a program, whose path can be read and fits. */
static bool read_program(const struct seccomp_notif *call, char path[TEXT_SIZE]) {
    if ((call->data.nr != SYS_execve && call->data.nr != SYS_execveat) || !watches_paths()) {
        return false;
    }
    uint64_t guest_address = call->data.args[call->data.nr == SYS_execve ? 0 : 1];
    return memchr(path, '\0', caller_read(call, guest_address, path, TEXT_SIZE));
}

/* The launcher reads the totals, so it need only be told as they double, or of a program. */
static void report_rule(const struct seccomp_notif *call, size_t index) {
    const struct plan_call_rule *rule = &plan->host.rules[index];
    atomic_fetch_add(&report_counts->refusals[rule->syscall], 1);
    uint64_t count = ++hits[index];
    char arguments[TEXT_SIZE];
    if (!read_program(call, arguments)) {
        if (count & (count - 1)) {
            return;
        }
        spell_arguments(rule, &call->data, arguments);
    }
    caller_report(call, (struct report_details){.kind = REPORT_REFUSED,
                                                .detail = (int64_t)index,
                                                .audited = rule->verdict == CALL_AUDITED,
                                                .text = arguments});
}

/* The call gets no answer. Init ends the sandbox, and gives the caller's terminal back. */
static void end_for_violation(void) {
    outcome->has_violated = true;
    close_if_open(&init_socket);
    init_socket = -1;
}

/* The first execve is init's own, of the policy's command. Nothing else runs before it. */
static bool starts_workload(const struct seccomp_notif *call) {
    static bool has_started;
    bool is_first = !has_started && call->data.nr == SYS_execve;
    has_started = true;
    return is_first;
}

static void decide(const struct seccomp_notif *call) {
    uint32_t number = (uint32_t)call->data.nr;
    size_t index = number < SYSCALL_LIMIT ? first_rules[number] : plan->host.rule_count;
    bool is_audited = false;
    for (; index < plan->host.rule_count && plan->host.rules[index].syscall == number; index++) {
        const struct plan_call_rule *rule = &plan->host.rules[index];
        if (!matches(rule, &call->data) || (is_audited && rule->verdict == CALL_AUDITED)) {
            continue;
        }
        switch (rule->verdict) {
        case CALL_AUDITED:
            report_rule(call, index);
            is_audited = true;
            continue;
        case CALL_REFUSED:
        case CALL_WITHHELD:
            report_rule(call, index);
            if (rule->verdict == CALL_REFUSED && plan->kill_on_violation) {
                end_for_violation();
            } else {
                answer(call, rule->error);
            }
            return;
        case CALL_SOCKET:
            switch_take_call(listener, call);
            return;
        case CALL_WATCHED:
            watch_paths(call);
            answer(call, 0);
            return;
        default:
            answer(call, rule->verdict == CALL_ALLOWED ? 0 : rule->error);
            return;
        }
    }
    answer(call, ENOSYS);
}

static void take_call(void) {
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) {
        return; /* The caller was interrupted. */
    }
    if (starts_workload(&call)) {
        answer(&call, 0);
    } else {
        decide(&call);
    }
}

/* Returns whether the workload has ended meanwhile. */
static bool take_events(int alive_fd) {
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(event_set, events, EVENT_BATCH, 0);
    bool has_ended = false;
    for (int i = 0; i < count; i++) {
        struct event_tag tag = event_tag_of(&events[i]);
        if (tag.source == BROKER_EVENT_WORKLOAD_ENDED) {
            events_control(EPOLL_CTL_DEL, alive_fd, 0, tag);
            has_ended = true;
        } else {
            switch_handle_event(tag, events[i].events);
        }
    }
    return has_ended;
}

/* Only poll, and not epoll, lets the kernel run the broker on the caller's CPU. */
static _Noreturn void serve(int alive_fd) {
    bool has_network = plan_uses_host_network(plan);
    struct pollfd sources[] = {{.fd = listener, .events = POLLIN},
                               {.fd = event_set, .events = POLLIN}};
    for (bool has_ended = false; !has_ended || (has_network && !switch_has_drained());) {
        if (poll(sources, sizeof sources / sizeof *sources, has_network ? switch_serve() : -1) <=
            0) {
            continue;
        }
        if (sources[0].revents & POLLHUP) {
            sources[0].fd = -1; /* Its last process is gone. */
        } else if (sources[0].revents & POLLIN) {
            take_call();
        }
        if (sources[1].revents) {
            has_ended |= take_events(alive_fd);
        }
    }
    _exit(0);
}

/* These count only over the sandbox's own processes and the files that they can reach. */
static uint64_t kept_capabilities(void) {
    uint64_t kept = plan_uses_host_network(plan) ? switch_capabilities() : 0;
    for (size_t i = 0; i < plan->host.rule_count; i++) {
        if (plan->host.rules[i].verdict == CALL_WATCHED) {
            kept |= 1U << CAP_SYS_PTRACE | 1U << CAP_DAC_READ_SEARCH;
        }
    }
    return kept;
}

static void index_rules(void) {
    hits = must_allocate(plan->host.rule_count, sizeof *hits);
    for (size_t i = plan->host.rule_count; i-- > 0;) {
        first_rules[plan->host.rules[i].syscall] = i;
    }
}

static void keep_own_descriptors(const struct broker_setup *setup, const struct net_setup *net) {
    const int own[] = {STDERR_FILENO, report_fd, event_set, setup->socket, setup->alive_fd};
    int kept[MAX_KEPT_DESCRIPTORS];
    int *end = mempcpy(kept, own, sizeof own);
    end = network_list_descriptors(net, end);
    keep_only_descriptors(kept, (size_t)(end - kept));
}

int main(int argc, char **argv) {
    const struct handover *handover = handover_take(argc, argv);
    const struct broker_setup *setup = &handover->broker;
    const struct net_setup *net = &handover->net;
    events_create();
    index_rules();
    keep_own_descriptors(setup, net);
    int procfs = make_procfs("pid", MOUNT_ATTR_RDONLY);
    int peers = network_open_peers();
    if (plan_uses_host_network(plan)) {
        network_start(net, setup->socket, procfs);
    }
    enter_root(procfs);
    network_enter_peers(peers);
    become_private_process("liteshield-mon");
    drop_capabilities(kept_capabilities());
    if (write(setup->socket, "", 1) < 0) {
        fail_after_peer();
    }

    int mount_table = receive_descriptor(setup->socket);
    mount_table_attach(mount_table);
    close(mount_table);
    listener = receive_descriptor(setup->socket);
    init_socket = setup->socket;
    callers_setup(listener, procfs);
    ioctl(listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP); /* Without it, answers are slower. */
    events_must_watch(setup->alive_fd, EPOLLIN,
                      (struct event_tag){.source = BROKER_EVENT_WORKLOAD_ENDED});
    install_filter(&plan->filters[ROLE_BROKER]);
    serve(setup->alive_fd);
}
