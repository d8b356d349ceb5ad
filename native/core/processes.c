#include "core/processes.h"

#include "core/debugger.h"
#include "core/guests.h"
#include "core/service.h"
#include "ipc/areas.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/service/events.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WATCH_DELAY_MILLIS = 10,
    SLOTS_SEARCHED_FOR_NAMES = 256,
};

static struct watch {
    bool active;
    int pidfd;
    union process_status status;
} watches[MAX_PROCESSES];

/* Ends that epoll has returned may be for a slot's earlier owner, so tags carry the generation. */
static uint32_t tag_index(uint32_t slot, union process_status status) {
    return (uint32_t)status.generation * MAX_PROCESSES + slot;
}

static void stop_watching(struct watch *watch) {
    if (watch->active) {
        close(watch->pidfd);
        watch->active = false;
    }
}

static void mark_dead(uint32_t slot, union process_status status) {
    if (process_change_state(slot, status, PROCESS_DEAD)) {
        ipc_wake_housekeeper();
    } else {
        ipc_announce_signal(); /* Its parent has had SIGCHLD. */
    }
}

static void start_watching(uint32_t slot) {
    union process_status guest = process_status(slot);
    struct watch *watch = &watches[slot];
    if (guest.state != PROCESS_ALIVE || (watch->active && watch->status.word == guest.word)) {
        return;
    }
    stop_watching(watch);
    int pidfd = (int)syscall(SYS_pidfd_open, (pid_t)guest.pid, 0);
    int error = pidfd < 0 ? errno : 0;
    if (!error && !layers.has_namespaces && !is_guest(guest.pid)) {
        close(pidfd);
        error = ESRCH;
    }
    if (error == ESRCH || error == EINVAL || error == ENOENT) {
        mark_dead(slot, guest);
        return;
    }
    if (!error) {
        struct event_tag tag = {CORE_EVENT_PROCESS_ENDED, tag_index(slot, guest)};
        error = -events_control(EPOLL_CTL_ADD, pidfd, EPOLLIN, tag);
    }
    if (error) {
        fail(NULL, "cannot watch a guest process: %s", strerrordesc_np(error));
    }
    *watch = (struct watch){.active = true, .pidfd = pidfd, .status = guest};
}

static bool watch_announced(void) {
    bool any = false;
    BITSET_DRAIN(slot, &shared->core.new_processes) {
        start_watching((uint32_t)slot % MAX_PROCESSES);
        any = true;
    }
    return any;
}

int processes_watch_new(bool has_waited) {
    struct core_mailbox *mailbox = &shared->core;
    if (atomic_exchange(&mailbox->must_look, 0) || has_waited) {
        if (!watch_announced()) {
            atomic_store(&mailbox->will_look, 0); /* A guest announces, and then reads this. */
            watch_announced();
        }
    }
    return atomic_load(&mailbox->will_look) ? WATCH_DELAY_MILLIS : -1;
}

void processes_handle_end(uint32_t index) {
    uint32_t slot = index % MAX_PROCESSES;
    struct watch *watch = &watches[slot];
    if (watch->active && tag_index(slot, watch->status) == index) {
        stop_watching(watch);
        mark_dead(slot, watch->status);
    }
}

static bool is_left_over(uint32_t slot) {
    union process_status guest = process_status(slot);
    return slot != HOUSEKEEPER_SLOT && (pid_t)guest.pid != init_workload_pid() &&
           (guest.state == PROCESS_ALIVE || guest.state == PROCESS_STARTING);
}

static bool any_is_left_over(void) {
    uint32_t guest_extent = atomic_load(&shared->process_extent);
    for (uint32_t slot = 0; slot < guest_extent && slot < MAX_PROCESSES; slot++) {
        if (is_left_over(slot)) {
            return true;
        }
    }
    return false;
}

/* Each thread's last request names it. The names are the guest's word, and only for the message. */
static void note_names_of_leftovers(void) {
    size_t count = 0;
    for (size_t slot = 0; slot < SLOTS_SEARCHED_FOR_NAMES && count < MAX_KILLED_NAMES; slot++) {
        struct request_header guest = request_at(slot)->header;
        if (guest.pid == guest.tid && guest.pid == process_status(guest.process).pid &&
            is_left_over(guest.process)) {
            memcpy(outcome->killed_names[count++], guest.name, PROCESS_NAME_SIZE);
        }
    }
}

/* The others must see its descriptors close, and their own ends must be noticed at once. */
static void note_workloads_end(void) {
    int slot = process_find((uint32_t)init_workload_pid());
    if (slot >= 0 && any_is_left_over()) {
        mark_dead((uint32_t)slot, process_status((uint32_t)slot));
        watch_announced();
    }
}

void processes_end_if_due(void) {
    if (!init_workload_has_ended()) {
        return;
    }
    if (any_is_left_over()) {
        if (!init_grace_is_over()) {
            return;
        }
        note_names_of_leftovers();
    }
    init_kill_leftovers(shared->housekeeper_pid);
    int status = init_workload_status();
    if (plan->debugger_fd >= 0) {
        debugger_tell_end(status);
    }
    if (plan->kill_on_violation && WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS) {
        outcome->has_violated = true;
    }
    _exit(init_workload_exit_code());
}

static _Noreturn void end_with_housekeeper(int status) {
    const char *whose = plan->is_gateway ? "the gateway's" : "the";
    if (WIFEXITED(status)) {
        fail(NULL, "%s housekeeper ended with status %d", whose, WEXITSTATUS(status));
    }
    const char *name = sigabbrev_np(WTERMSIG(status));
    fail(NULL, "%s housekeeper was killed by SIG%s", whose, name ? name : "RT");
}

void processes_collect(void) {
    struct child_changes changes = init_collect_children(shared->housekeeper_pid);
    if (changes.workload_is_suspended) {
        report_send(&(struct report_details){.kind = REPORT_SUSPENDED});
    }
    if (changes.workload_has_ended) {
        note_workloads_end();
    }
    if (changes.helper_has_ended && !init_workload_has_ended()) {
        end_with_housekeeper(changes.helper_status);
    }
}
