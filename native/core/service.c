#include "core/service.h"

#include "core/commands.h"
#include "core/debugger.h"
#include "core/guests.h"
#include "core/processes.h"
#include "core/streams.h"
#include "handlers.h"
#include "lib/confine/descendants.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/service/bells.h"
#include "lib/service/events.h"
#include "lib/service/live.h"
#include "lib/service/report.h"
#include "lib/service/tuning.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 32,
    MAX_KEPT_DESCRIPTORS = 32,
};

long handle_core_report(struct call *call, struct core_report_arguments guest) {
    char text[2 * PATH_MAX];
    bool has_text = call_copy_text(call, 0, text, sizeof text) >= 0;
    if (guest.kind == REPORT_REFUSED) {
        const struct plan_refusal *refusal = plan_refusal_of(plan, call->guest.syscall);
        report_violation(&call->guest, guest.detail, has_text ? text : "",
                         refusal ? !refusal->enforced : plan->audit);
        return 0;
    }
    if (guest.kind < 0 || guest.kind > REPORT_READS_TERMINAL || !has_text) {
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

static _Noreturn void end(int status) {
    descendants_kill();
    _exit(status);
}

static void forward_signal(void) {
    int forwarded = init_take_signal();
    if (forwarded < 0) {
        end(EXIT_SANDBOX_FAILED);
    }
    init_forward_signal(forwarded, atomic_load(&shared->foreground_group));
    ipc_announce_signal();
}

/* The runtime's copies only spare it requests. The services' own are what binds a guest. */
static void tell_runtime_of_update(void) {
    for (uint32_t number = 0; number < SYSCALL_LIMIT; number++) {
        shared->boot.verdicts[number] = plan_verdict_of(plan, number);
    }
    /* fs is held, so every later answer is the new plan's. */
    atomic_fetch_add(&shared->revision, 1);
}

static void handle_event(const struct epoll_event *event) {
    struct event_tag tag = event_tag_of(event);
    switch (tag.source) {
    case CORE_EVENT_WAKE:
        serve_requests();
        report_stall();
        streams_close_unused();
        commands_relay(0);
        break;
    case CORE_EVENT_COMMANDS:
        if (!commands_relay(event->events)) {
            end(128 + SIGKILL);
        }
        break;
    case INIT_EVENT_SIGNAL:
        forward_signal();
        break;
    case INIT_EVENT_CHILD:
        processes_collect();
        break;
    case CORE_EVENT_MANAGER:
        if (!live_serve(plan->manager.core_fd, tell_runtime_of_update)) {
            end(128 + SIGKILL);
        }
        break;
    case INIT_EVENT_HANG_UP:
        end(128 + SIGKILL);
    case CORE_EVENT_PROCESS_ENDED:
        processes_handle_end(tag.index);
        break;
    default:
        streams_handle_ready(tag.index);
        break;
    }
}

void core_main(const struct core_setup *setup) {
    const int own[] = {setup->wake_fd, plan->debugger_fd, plan->commands.socket_fd,
                       plan->commands.owner_fd};
    int kept[MAX_KEPT_DESCRIPTORS];
    const int *last = init_prepare(setup, plan_list_streams(plan, mempcpy(kept, own, sizeof own)));
    keep_only_bells_and(kept, (size_t)(last - kept));
    guests_prepare();
    tuning_pin(TUNED_CORE);
    /* Every write to an eventfd is an edge, so it never has to be read. */
    events_must_watch(setup->wake_fd, EPOLLIN | EPOLLET,
                      (struct event_tag){.source = CORE_EVENT_WAKE});
    events_watch_if_open(plan->manager.core_fd, CORE_EVENT_MANAGER);
    streams_setup();
    commands_setup();
    if (plan->debugger_fd >= 0) {
        debugger_setup();
    }
    install_filter(&plan->filters[ROLE_CORE]);

    for (int next_look = -1, count = 0;; next_look = processes_watch_new(next_look >= 0)) {
        processes_end_if_due();
        int timeout = events_sooner(next_look, init_timeout());
        struct epoll_event events[EVENT_BATCH];
        count = epoll_wait(event_set, events, EVENT_BATCH,
                           tuning_polls(TUNED_CORE, count > 0) ? 0 : timeout);
        for (int i = 0; i < count; i++) {
            handle_event(&events[i]);
        }
    }
}
