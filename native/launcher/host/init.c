/* Core in the host engine: makes the workload's namespaces, and then is its init. */
#include "launcher/host/engine.h"

#include "host/network.h"
#include "host/procfs.h"
#include "host/staging.h"
#include "host/streams.h"
#include "host/terminal.h"
#include "host/tree.h"
#include "launcher/host/workload.h"
#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/obstacles.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/discards.h"
#include "lib/service/events.h"
#include "lib/service/leftovers.h"
#include "lib/service/standard_error.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 8,
    MAX_KEPT_DESCRIPTORS = 256,
};

enum init_event {
    INIT_EVENT_FORWARDED_SIGNAL,
    INIT_EVENT_CHILD,
    INIT_EVENT_TERMINAL,
    INIT_EVENT_HANG_UP, /* of the broker, the manager, or the workload that this sandbox joins */
};

static void enter_network(void) {
    if (plan_shares_network(plan)) {
        AUTO_CLOSE int namespace = openat(plan->host.staging_fd, STAGING_NETWORK, O_RDONLY);
        must(namespace < 0 ? -1 : setns(namespace, CLONE_NEWNET), "enter the workload's network");
        return;
    }
    must_be_permitted(unshare(CLONE_NEWNET), "create the sandbox's network namespace");
    AUTO_CLOSE int fd = (int)must(socket(AF_INET, SOCK_DGRAM, 0), "bring the loopback up");
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    must(ioctl(fd, SIOCSIFFLAGS, &request), "bring the loopback up");
}

static void enter_files(void) {
    AUTO_CLOSE int procfs = procfs_make_for_guest();
    if (plan->join.is_set) {
        tree_join(procfs);
        return;
    }
    AUTO_CLOSE int staging = tree_enter(procfs, plan->manager.is_set);
    if (plan->manager.is_set) {
        tree_hand_over(staging);
    }
}

static void wait_for_broker(int socket) {
    char byte;
    if (read(socket, &byte, 1) != 1) {
        fail_after_peer();
    }
}

static _Noreturn void end_sandbox(int exit_code) {
    leftovers_kill(0);
    terminal_release();
    host_workload_explain_end();
    _exit(exit_code);
}

static _Noreturn void end_with_workload(void) {
    int status = leftovers_command_status();
    end_sandbox(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void collect_children(int child_fd) {
    struct signalfd_siginfo ignored;
    if (read(child_fd, &ignored, sizeof ignored) < 0) {
        return;
    }
    int status;
    pid_t pid;
    while ((pid = wait_for_child(-1, &status, WNOHANG | WUNTRACED | __WALL, NULL)) > 0) {
        if (pid != WORKLOAD_PID) {
            continue;
        }
        if (!WIFSTOPPED(status)) {
            leftovers_note_command_end(status);
            continue;
        }
        /* Under a manager no shell would take the terminal, or continue the launcher. */
        if (WSTOPSIG(status) != SIGSTOP && !plan->manager.is_set && !plan->join.is_set) {
            terminal_release();
            report_send(&(struct report_details){.kind = REPORT_SUSPENDED});
        }
    }
    if (pid < 0) {
        end_with_workload(); /* No process is left. */
    }
}

/* A terminal signals a whole job: the workload's group, or the one that its shell has in front. */
static pid_t group_for(int number) {
    pid_t foreground = number == SIGCONT || number == SIGHUP ? 0 : terminal_foreground_group();
    return foreground > WORKLOAD_PID ? foreground : WORKLOAD_PID;
}

static void forward_signals(int fd) {
    uint8_t signals[64];
    ssize_t count = read(fd, signals, sizeof signals);
    if (count == 0) {
        end_sandbox(EXIT_SANDBOX_FAILED); /* The launcher is gone. */
    }
    for (ssize_t i = 0; i < count; i++) {
        int number = signals[i] & ~FORWARD_TO_GROUP;
        if (!terminal_follow_signal(number) &&
            (!(signals[i] & FORWARD_TO_GROUP) || kill(-group_for(number), number) < 0)) {
            kill(WORKLOAD_PID, number);
        }
    }
}

static _Noreturn void serve(int signal_fd, int child_fd) {
    for (;;) {
        struct epoll_event events[EVENT_BATCH];
        int grace = leftovers_millis_to_wait();
        if (grace == 0) {
            end_with_workload();
        }
        int timeout = events_sooner(grace, standard_error_watch());
        int count = epoll_wait(event_set, events, EVENT_BATCH, timeout);
        for (int i = 0; i < count; i++) {
            switch (event_tag_of(&events[i]).source) {
            case INIT_EVENT_FORWARDED_SIGNAL:
                forward_signals(signal_fd);
                break;
            case INIT_EVENT_CHILD:
                collect_children(child_fd);
                break;
            case INIT_EVENT_TERMINAL:
                terminal_relay();
                break;
            default:
                end_sandbox(128 + SIGKILL);
            }
        }
    }
}

/*
 * Core keeps the listener too. If the broker ends, a refused call therefore stays blocked until
 * the sandbox is gone, where it would otherwise return.
 */
static void keep_own_descriptors(const struct host_setup *setup, int child_fd, int listener) {
    const int own[] = {report_fd,
                       event_set,
                       child_fd,
                       listener,
                       setup->alive_fd,
                       setup->socket,
                       setup->sandbox->core.signal_fd,
                       plan->manager.core_fd,
                       plan->manager.beacon_fd,
                       plan->join.lifeline_fd};
    int kept[MAX_KEPT_DESCRIPTORS];
    int *end = terminal_list_descriptors(mempcpy(kept, own, sizeof own));
    end = standard_error_prepare_watch(setup->sandbox->core.error_fd, end);
    standard_error_start_watch();
    keep_only_descriptors(kept, (size_t)(end - kept));
}

void init_main(const struct host_setup *setup) {
    must(setsid(), "start the guest's session");
    streams_confine();
    enter_network();
    int network = plan_uses_host_network(plan) ? network_open_namespace() : -1;
    enter_files();
    discards_begin();
    if (network >= 0) {
        send_descriptor(setup->socket, network); /* only now, when its sysctls are set */
        close(network);
    }
    wait_for_broker(setup->socket);
    become_private_process("liteshield-core");

    int signal_fd = setup->sandbox->core.signal_fd;
    events_create();
    events_watch_if_open(signal_fd, INIT_EVENT_FORWARDED_SIGNAL);
    events_watch_if_open(plan->manager.core_fd, INIT_EVENT_HANG_UP);
    events_watch_if_open(plan->join.lifeline_fd, INIT_EVENT_HANG_UP);
    events_watch_if_open(setup->socket, INIT_EVENT_HANG_UP);
    int child_fd = events_watch_children(INIT_EVENT_CHILD);
    terminal_open(INIT_EVENT_TERMINAL);

    int listener = host_workload_start(setup->sandbox);
    /* The workload has shared this table so far, and is about to be left alone with the streams. */
    must(unshare(CLONE_FILES), "part with the workload's descriptors");
    send_descriptor(setup->socket, listener);
    secrets_forget();
    keep_own_descriptors(setup, child_fd, listener);
    drop_capabilities(1U << CAP_KILL); /* The workload may be another user. */
    install_filter(&plan->filters[ROLE_CORE]);
    serve(signal_fd, child_fd);
}
