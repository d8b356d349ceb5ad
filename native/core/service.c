#include "core/core.h"

#include "handlers.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/service/bells.h"
#include "lib/service/events.h"
#include "lib/service/leftovers.h"
#include "lib/service/live.h"
#include "lib/service/report.h"
#include "lib/service/service.h"
#include "lib/service/standard_error.h"
#include "lib/service/tuning.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 32,
    MAX_KEPT_DESCRIPTORS = 32,
};

long handle_core_report(struct call *call, struct core_report_arguments guest) {
    if (guest.kind == REPORT_REFUSED) {
        const struct plan_refusal *refusal = plan_refusal_of(plan, call->guest.syscall);
        report_violation(&call->guest, guest.detail, refusal ? !refusal->enforced : plan->audit);
        return 0;
    }
    char text[2 * PATH_MAX];
    if (guest.kind < 0 || guest.kind > REPORT_READS_TERMINAL ||
        call_copy_text(call, 0, text, sizeof text) < 0) {
        return -EINVAL;
    }
    report_send(&(struct report_details){.kind = (enum report_kind)guest.kind,
                                         .guest = &call->guest,
                                         .detail = guest.detail,
                                         .text = text});
    return 0;
}

static void serve_requests(void) {
    BITSET_DRAIN(slot, &shared->core.requests) {
        struct call call;
        if (call_take(&call, (uint32_t)slot, REQUEST_FOR_CORE)) {
            call_finish_and_wake(&call, call_is_permitted(&call) ? dispatch_core(&call) : -EPERM);
        }
    }
}

static void report_stall(void) {
    uint32_t guest_pid = atomic_exchange(&shared->core.lock_holder, 0); /* set before the wake */
    if (guest_pid) {
        report_send(&(struct report_details){.kind = REPORT_STALLED, .detail = guest_pid});
    }
}

/* A terminal signals a whole job: the workload's group, or the one that its shell has put in front.
 */
static pid_t group_for(int number) {
    pid_t guest_group = atomic_load(&shared->foreground_group);
    bool is_for_foreground = number != SIGCONT && number != SIGHUP;
    return is_for_foreground && guest_group > WORKLOAD_PID ? guest_group : WORKLOAD_PID;
}

static void forward_signals(int fd) {
    uint8_t signals[64];
    ssize_t count = read(fd, signals, sizeof signals);
    if (count == 0) {
        _exit(EXIT_SANDBOX_FAILED); /* The launcher is gone. */
    }
    for (ssize_t i = 0; i < count; i++) {
        int number = signals[i] & ~FORWARD_TO_GROUP;
        if (!(signals[i] & FORWARD_TO_GROUP) || kill(-group_for(number), number) < 0) {
            kill(WORKLOAD_PID, number);
        }
    }
    ipc_announce_signal();
}

/* The runtime's copies only spare it requests. The services' own are what binds a guest. */
static void tell_runtime_of_update(void) {
    for (uint32_t number = 0; number < SYSCALL_LIMIT; number++) {
        shared->boot.verdicts[number] = plan_verdict_of(plan, number);
    }
    atomic_fetch_add(&shared->revision,
                     1); /* fs is held, so every later answer is the new plan's. */
}

static void handle_event(struct event_tag tag, const struct core_setup *setup, int child_fd) {
    struct signalfd_siginfo ignored;
    switch (tag.source) {
    case CORE_EVENT_WAKE:
        serve_requests();
        report_stall();
        streams_close_unused();
        break;
    case CORE_EVENT_FORWARDED_SIGNAL:
        forward_signals(setup->signal_fd);
        break;
    case CORE_EVENT_CHILD:
        if (read(child_fd, &ignored, sizeof ignored) > 0) {
            processes_collect();
        }
        break;
    case CORE_EVENT_MANAGER:
        if (!live_serve(plan->manager.core_fd, tell_runtime_of_update)) {
            _exit(128 + SIGKILL);
        }
        break;
    case CORE_EVENT_JOINED_WORKLOAD_ENDED:
        _exit(128 + SIGKILL);
    case CORE_EVENT_PROCESS_ENDED:
        processes_handle_end(tag.index);
        break;
    default:
        streams_handle_ready(tag.index);
        break;
    }
}

void core_main(const struct core_setup *setup) {
    const int own[] = {STDIN_FILENO,      STDOUT_FILENO,         STDERR_FILENO,
                       report_fd,         setup->wake_fd,        setup->signal_fd,
                       setup->alive_fd,   plan->manager.core_fd, plan->manager.beacon_fd,
                       plan->debugger_fd, plan->join.lifeline_fd};
    int kept[MAX_KEPT_DESCRIPTORS];
    const int *end = standard_error_prepare_watch(setup->error_fd, mempcpy(kept, own, sizeof own));
    keep_only_bells_and(kept, (size_t)(end - kept));
    tuning_pin(TUNED_CORE);
    events_create();
    /* Every write to an eventfd is an edge, so it never has to be read. */
    events_must_watch(setup->wake_fd, EPOLLIN | EPOLLET,
                      (struct event_tag){.source = CORE_EVENT_WAKE});
    events_must_watch(setup->signal_fd, EPOLLIN,
                      (struct event_tag){.source = CORE_EVENT_FORWARDED_SIGNAL});
    events_watch_if_open(plan->manager.core_fd, CORE_EVENT_MANAGER);
    events_watch_if_open(plan->join.lifeline_fd, CORE_EVENT_JOINED_WORKLOAD_ENDED);
    int child_fd = events_watch_children(CORE_EVENT_CHILD);
    streams_setup();
    if (plan->debugger_fd >= 0) {
        debugger_setup();
    }
    install_filter(&plan->filters[ROLE_CORE]);

    for (int next_look = -1, count = 0;; next_look = processes_watch_new(next_look >= 0)) {
        processes_end_if_due();
        int timeout = events_sooner(next_look, leftovers_millis_to_wait());
        timeout = events_sooner(timeout, standard_error_watch());
        struct epoll_event events[EVENT_BATCH];
        count = epoll_wait(event_set, events, EVENT_BATCH,
                           tuning_polls(TUNED_CORE, count > 0) ? 0 : timeout);
        for (int i = 0; i < count; i++) {
            handle_event(event_tag_of(&events[i]), setup, child_fd);
        }
    }
}
