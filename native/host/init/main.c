/*
 * The program of the host engine's init, which is process 1 of the guest's PID namespace and has
 * the role of core. It makes the workload's network and files, starts the workload, and then
 * relays its terminal and does what lib/init/init.h describes.
 */
#include "host/init/landlock.h"
#include "host/init/procfs.h"
#include "host/init/staging.h"
#include "host/init/streams.h"
#include "host/init/terminal.h"
#include "host/init/tree.h"
#include "host/init/workload.h"
#include "host/mount_table.h"
#include "host/network.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/obstacles.h"
#include "lib/confine/privileges.h"
#include "lib/init/init.h"
#include "lib/mounts/discards.h"
#include "lib/service/events.h"
#include "lib/service/report.h"
#include "lib/service/standard_error.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 8,
    MAX_KEPT_DESCRIPTORS = 32,
    INIT_EVENT_TERMINAL = INIT_EVENT_COUNT,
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
    } else if (plan->manager.is_set) {
        AUTO_CLOSE int staging = tree_enter(procfs, true);
        tree_hand_over(staging);
    } else {
        close(tree_enter(procfs, false));
    }
}

static void wait_for_broker(int socket) {
    char byte;
    if (read(socket, &byte, 1) != 1) {
        fail_after_peer();
    }
}

static void build_surroundings(const struct host_init_setup *setup) {
    streams_confine();
    enter_network();
    AUTO_CLOSE int network = plan_uses_host_network(plan) ? network_open_namespace() : -1;
    AUTO_CLOSE int mount_table = mount_table_create();
    discards_attach(setup->discards_fd);
    enter_files();
    discards_begin();
    if (network >= 0) {
        send_descriptor(setup->socket, network); /* only now, when its sysctls are set */
    }
    wait_for_broker(setup->socket);
    send_descriptor(setup->socket, mount_table);
}

static _Noreturn void end_sandbox(int exit_code) {
    init_kill_leftovers(0);
    terminal_release();
    workload_explain_end();
    _exit(exit_code);
}

static void collect_children(void) {
    struct child_changes changes = init_collect_children(0);
    /* Under a manager no shell would take the terminal, or continue the launcher. */
    if (changes.workload_is_suspended && !plan_is_managed(plan)) {
        terminal_release();
        report_send(&(struct report_details){.kind = REPORT_SUSPENDED});
    }
    if (changes.none_is_left) {
        end_sandbox(init_workload_exit_code());
    }
}

static void forward_signal(void) {
    int forwarded = init_take_signal();
    if (forwarded < 0) {
        end_sandbox(EXIT_SANDBOX_FAILED);
    }
    if (!terminal_follow_signal(forwarded & ~FORWARD_TO_GROUP)) {
        init_forward_signal(forwarded, terminal_foreground_group());
    }
}

static _Noreturn void serve(void) {
    while (!init_grace_is_over()) {
        struct epoll_event events[EVENT_BATCH];
        int count = epoll_wait(event_set, events, EVENT_BATCH, init_timeout());
        for (int i = 0; i < count; i++) {
            switch (event_tag_of(&events[i]).source) {
            case INIT_EVENT_SIGNAL:
                forward_signal();
                break;
            case INIT_EVENT_CHILD:
                collect_children();
                break;
            case INIT_EVENT_TERMINAL:
                terminal_relay();
                break;
            default:
                end_sandbox(128 + SIGKILL);
            }
        }
    }
    end_sandbox(init_workload_exit_code());
}

int main(int argc, char **argv) {
    const struct handover *handover = handover_take(argc, argv);
    const struct host_init_setup *setup = &handover->host_init;
    landlock_prepare();
    must(setsid(), "start the guest's session");
    build_surroundings(setup);
    become_private_process("liteshield-core");

    int kept[MAX_KEPT_DESCRIPTORS] = {setup->socket};
    int *end = init_prepare(&handover->core, kept + 1);
    events_watch_if_open(plan->manager.core_fd, INIT_EVENT_HANG_UP);
    events_watch_if_open(setup->socket, INIT_EVENT_HANG_UP);
    terminal_open(&setup->terminal, INIT_EVENT_TERMINAL);
    end = terminal_list_descriptors(end);

    int listener = workload_start(handover);
    /* The workload has shared this table so far, and is about to be left alone with the streams. */
    must(unshare(CLONE_FILES), "part with the workload's descriptors");
    send_descriptor(setup->socket, listener);
    /* If the broker ends, this copy keeps a refused call blocked until the sandbox is gone. */
    *end++ = listener;
    handover_forget_secrets(handover);
    standard_error_start_watch();
    keep_only_descriptors(kept, (size_t)(end - kept));
    drop_capabilities(1U << CAP_KILL); /* The workload may be another user. */
    install_filter(&plan->filters[ROLE_CORE]);
    serve();
}
