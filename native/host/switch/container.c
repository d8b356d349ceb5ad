/*
 * The program that `liteshield switch` starts for each container's network namespace. Its arguments
 * are three descriptors: PLAN CONTROL NETWORK. Seccomp listeners come over CONTROL: the
 * container's, and one more for each process that is executed in it.
 */
#include "host/switch/switch.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"
#include "lib/network/listeners.h"
#include "lib/reports/event_log.h"
#include "lib/reports/messages.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64) /* Linux 6.6, like the flag */

enum {
    SYNC_WAKE_UP = 1,
    MAX_LISTENERS = 256,
    EVENT_BATCH = 64,
};

/* Only poll, and not epoll, lets the kernel run us on the caller's CPU. */
enum {
    WATCH_EVENTS,
    WATCH_CONTROL,
    WATCH_REPORTS,
    FIRST_LISTENER,
};

static struct pollfd watched[FIRST_LISTENER + MAX_LISTENERS];
static nfds_t watched_count = FIRST_LISTENER;

/* With capabilities over the host's network, a container could reconfigure it through a socket. */
static void enter_user_namespace(int network_fd) {
    AUTO_CLOSE int owner = ioctl(network_fd, NS_GET_USERNS);
    if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0) {
        fail("start it rootless, as the user who runs `liteshield switch`",
             "the container has no user namespace of its own that this user can enter");
    }
}

/* Nothing lies above a mount that is attached nowhere. */
static int copy_procfs(void) {
    must(unshare(CLONE_NEWNS), "create a mount namespace");
    make_mounts_private();
    return (int)must(copy_mounts(AT_FDCWD, "/proc"), "open /proc");
}

static void raise_file_limit(void) {
    struct rlimit files;
    must(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
    files.rlim_cur = files.rlim_max;
    must(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
}

static void set_up(int control_fd, int network_fd) {
    static struct net_setup net;
    outcome = must_allocate(1, sizeof *outcome);
    raise_file_limit();
    listeners_open(&net);
    int reports[2];
    must(pipe2(reports, O_NONBLOCK), "create a pipe");
    report_fd = reports[1];
    events_create();

    enter_user_namespace(network_fd);
    int procfs = copy_procfs();
    switch_prepare(&(struct switch_setup){.network_fd = network_fd, .procfs = procfs, .net = &net});
    close(network_fd);
    enter_root_with(NULL, 0);
    watched[WATCH_EVENTS] = (struct pollfd){.fd = event_set, .events = POLLIN};
    watched[WATCH_CONTROL] = (struct pollfd){.fd = control_fd, .events = POLLIN};
    watched[WATCH_REPORTS] = (struct pollfd){.fd = reports[0], .events = POLLIN};
}

static void print_reports(void) {
    struct report report;
    while (outcome->waiting_reports > 0 && report_receive(watched[WATCH_REPORTS].fd, &report)) {
        event_log_record(&report);
        print_report(&report);
    }
}

static _Noreturn void finish(void) {
    print_reports();
    print_report(
        &(struct report){.kind = REPORT_UNDELIVERED, .detail = outcome->unfinished_connections});
    event_log_finish();
    _exit(0);
}

/* The calls under a listener that is closed fail with ENOSYS. */
static void take_listener(void) {
    if (!(watched[WATCH_CONTROL].revents & POLLIN) || watched[WATCH_CONTROL].revents & POLLHUP) {
        finish();
    }
    int listener = receive_descriptor(watched[WATCH_CONTROL].fd);
    if (watched_count == FIRST_LISTENER + MAX_LISTENERS) {
        print_message("warning", "too many processes have been executed in one container", NULL);
        close(listener);
        return;
    }
    ioctl(listener, NOTIF_SET_FLAGS, SYNC_WAKE_UP);
    watched[watched_count++] = (struct pollfd){.fd = listener, .events = POLLIN};
}

static void serve_listeners(void) {
    for (nfds_t index = FIRST_LISTENER; index < watched_count; index++) {
        struct pollfd *listener = &watched[index];
        struct seccomp_notif notification = {0};
        if (listener->revents & POLLHUP) {
            close(listener->fd);
            *listener = watched[--watched_count];
        } else if (listener->revents & POLLIN &&
                   ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &notification) == 0) {
            switch_take_call(listener->fd, &notification);
            print_reports(); /* at once, since nobody else would make room in the pipe */
        }
    }
}

static void serve_events(void) {
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(event_set, events, EVENT_BATCH, 0);
    for (int i = 0; i < count; i++) {
        switch_handle_event(event_tag_of(&events[i]), events[i].events);
        print_reports();
    }
}

static int number_in(const char *text) {
    return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv) {
    static struct plan loaded;
    if (argc != 4) {
        fail(NULL, "only `liteshield switch` can start this program");
    }
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    char **descriptors = argv + 1;
    plan_read(number_in(descriptors[0]), &loaded);
    close(number_in(descriptors[0]));
    plan = &loaded;
    set_up(number_in(descriptors[1]), number_in(descriptors[2]));
    become_private_process("liteshield-net");
    drop_capabilities(switch_capabilities());
    install_filter(&plan->filters[ROLE_BROKER]);

    for (bool has_started = false;;) {
        if (has_started && watched_count == FIRST_LISTENER) {
            close_if_open(&watched[WATCH_CONTROL].fd); /* A later container gets a new broker. */
            watched[WATCH_CONTROL].fd = -1;
            if (switch_has_drained()) {
                finish();
            }
        }
        if (poll(watched, watched_count, switch_serve()) <= 0) {
            continue;
        }
        serve_listeners();
        if (watched[WATCH_EVENTS].revents) {
            serve_events();
        }
        if (watched[WATCH_REPORTS].revents) {
            print_reports();
        }
        if (watched[WATCH_CONTROL].revents) {
            take_listener();
            has_started = true;
        }
    }
}
