/*
 * How requests reach fs.
 *
 * Waking another CPU costs more than serving most requests. So a guest rings a doorbell, a syscall
 * that seccomp turns into a notification, and the kernel runs fs on the caller's own CPU. When
 * requests come back to back, fs lets the caller move to another CPU and polls for the next one,
 * which costs no syscall on either side. It stops as soon as it is idle, and starts less readily
 * each time that polling does not pay, as when all CPUs are busy.
 *
 * Only one thread listens at a time, since the kernel would wake them all. It stops listening to
 * serve a request, and starts again before it replies. A guest that rings in between wakes an idle
 * thread, which stands by and becomes the listener if that request takes long. So quick requests,
 * which cost less than waking a thread, are served by one, and each slow one gets its own.
 *
 * A guest that is answered often takes the CPU from the thread that answers, for milliseconds. That
 * thread does not count as listening meanwhile, so a guest on another CPU wakes one that takes over
 * at once. A guest on the same CPU need not, because it gives the CPU back as it rings.
 */
#include "fs/doorbell.h"

#include "fs/admission.h"
#include "fs/handles.h"
#include "fs/plugins.h"
#include "fs/streams.h"
#include "fs/threads.h"
#include "fs/turns.h"
#include "handlers.h"
#include "ipc/cpu.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"
#include "lib/service/tuning.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 6.6 added these. Without them every wake-up takes the scheduler's usual path. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum {
    TOLERATED_FAILURES = 8,
    NAP_NANOS = 1000 * 1000,
    STANDBY_NAP_NANOS = 100 * 1000,
    STANDBY_NAPS = 100,
    SHORTEST_STREAK = 32,
    LONGEST_STREAK = 8192,
    WORTHWHILE_BURST = 16,
    SPINS_FOR_FIRST_REQUEST = 8, /* An idle CPU is slow to start. */
    /* A pause this long between two looks means that another process has had the CPU. */
    PREEMPTION_TICKS = 1000 * 1000,
    SHORTEST_REST_TICKS = 10 * 1000 * 1000,
    LONGEST_REST_TICKS = 2000 * 1000 * 1000,
    LONGEST_BURST = 4096, /* A ring that was not marked waits no longer than this. */
};

static int listener;
static uint64_t spin_ticks;
static uint64_t chosen_ticks; /* by the policy, which then has fs poll after every request */
static bool adapts;

/* Odd while a thread listens, which at first is the main one. The guest sees a copy. */
static _Atomic uint32_t shift = 1;
static _Thread_local bool is_listening;
static atomic_flag has_standby = ATOMIC_FLAG_INIT; /* The guest sees a copy of this too. */

/* For each slot, whether its caller has given up polling and sleeps. It needs the lock. */
static bool is_slept_on[MAX_THREADS];

/* Polling can pay for this sandbox and still take the CPU from others. Then it rests, ever longer.
 */
static struct {
    uint64_t ticks;
    uint64_t ends;
} rest;

static void start_resting(uint64_t now) {
    bool is_recurring = now - rest.ends < rest.ticks + 8ULL * SHORTEST_REST_TICKS;
    rest.ticks = is_recurring ? 2 * rest.ticks : SHORTEST_REST_TICKS;
    rest.ticks = rest.ticks < LONGEST_REST_TICKS ? rest.ticks : LONGEST_REST_TICKS;
    rest.ends = now + rest.ticks;
}

static void wake_on_same_cpu(bool enabled) {
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
          enabled ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0);
}

static void try_to_listen(void) {
    uint32_t seen = atomic_load(&shift);
    if (!is_listening && seen % 2 == 0 && atomic_compare_exchange_strong(&shift, &seen, seen + 1)) {
        atomic_store(&shared->fs.shift, seen + 1);
        is_listening = true;
    }
}

/* A guest marks its slot first and then reads the shift, so one of us wakes the next listener. */
static void stop_listening(void) {
    if (!is_listening) {
        return;
    }
    is_listening = false;
    atomic_store(&shared->fs.shift, atomic_fetch_add(&shift, 1) + 1);
    if (bitset_may_have_members(&shared->fs.ringing) && !atomic_load(&shared->fs.has_standby)) {
        syscall(SYS_futex, &shared->fs.shift, FUTEX_WAKE, 1);
    }
}

static void nap(long nanos) {
    uint32_t never = 0;
    syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_nsec = nanos});
}

/* Returns once a whole nap has passed in one request or in none, and otherwise after a while. */
static void stand_by(void) {
    if (atomic_flag_test_and_set(&has_standby)) {
        return;
    }
    atomic_store(&shared->fs.has_standby, 1);
    for (int naps = 0; naps < STANDBY_NAPS; naps++) {
        uint32_t seen = atomic_load(&shift);
        nap(STANDBY_NAP_NANOS);
        if (atomic_load(&shift) == seen) {
            break;
        }
    }
    atomic_store(&shared->fs.has_standby, 0);
    atomic_flag_clear(&has_standby);
}

static void sleep_until_listening(void) {
    while (!is_listening) {
        uint32_t seen = atomic_load(&shared->fs.shift);
        try_to_listen();
        if (is_listening) {
            atomic_store(&shared->fs.spinning_cpu, 0); /* The last listener may have polled. */
        } else {
            syscall(SYS_futex, &shared->fs.shift, FUTEX_WAIT, seen, NULL);
            if (!atomic_load(&shared->fs.answering_cpu)) {
                stand_by();
            }
        }
    }
}

static void begin_answer(void) {
    atomic_store(&shared->fs.answering_cpu, current_cpu() + 1);
    stop_listening();
}

/* In this order, somebody listens after a guest has relied on the answering thread to do so. */
static void end_answer(void) {
    atomic_store(&shared->fs.answering_cpu, 0);
    try_to_listen();
}

static void answer_plainly(uint64_t ring) {
    /* This fails only if the caller has been killed. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = ring});
}

/* The request's pins keep the descriptor open, without the lock, until the guest has it. */
static void answer_with_descriptor(const struct turn *turn) {
    struct seccomp_notif_addfd addition = {
        .id = turn->ring,
        .flags = SECCOMP_ADDFD_FLAG_SEND,
        .srcfd = (uint32_t)turn->call.hand_in_fd,
        .newfd_flags = turn->call.hand_in_survives_exec ? 0 : O_CLOEXEC,
    };
    lock_release();
    begin_answer();
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition) < 0) {
        answer_plainly(turn->ring);
    }
    end_answer();
    lock_take();
}

static void reply(const struct call *call, long result) {
    if (is_slept_on[call->slot]) {
        is_slept_on[call->slot] = false;
        call_finish_and_wake(call, result);
    } else {
        call_finish(call, result);
    }
}

/* Needs the lock. Returns whether the doorbell is still to be answered. */
static bool run(struct turn *turn) {
    struct call *call = &turn->call;
    long result = admit(call) ? dispatch_fs(call) : -EPERM;
    plugins_release();
    handles_publish();
    if (call->has_doorbell && (call->streams_to_give || call->streams_to_take)) {
        streams_place(call, listener, turn->ring);
    }
    turns_end();
    try_to_listen();
    reply(call, result);
    bool hands_in = call->has_doorbell && call->hand_in_fd >= 0;
    if (hands_in) {
        answer_with_descriptor(turn);
    }
    if (call->closes_hand_in) {
        close(call->hand_in_fd);
    }
    handles_unpin();
    return call->has_doorbell && !hands_in;
}

struct outcome {
    bool owes_answer;
    bool leaves_backlog;
};

/* `ring` is NULL for a request that polling has found. Another thread may listen afterwards. */
static struct outcome serve(uint32_t guest_slot, const struct seccomp_notif *ring) {
    struct turn turn = {.ring = ring ? ring->id : 0};
    struct outcome outcome = {0};
    stop_listening();
    lock_take();
    if (call_take(&turn.call, guest_slot, REQUEST_FOR_FS)) {
        turn.call.has_doorbell = ring != NULL;
        outcome.owes_answer = turns_begin(&turn) && run(&turn);
    } else if (ring) {
        is_slept_on[guest_slot % MAX_THREADS] = true;
        outcome.owes_answer = true;
    }
    outcome.leaves_backlog = turns_have_backlog();
    try_to_listen();
    lock_release();
    return outcome;
}

static void work_off_backlog(void) {
    for (bool found_work = true; found_work;) {
        stop_listening();
        lock_take();
        struct turn turn;
        bool resumes = turns_resume(&turn);
        bool owes_answer = resumes && run(&turn);
        found_work = resumes || turns_close_lingering();
        lock_release();
        if (owes_answer) {
            answer_plainly(turn.ring);
        }
    }
    try_to_listen();
}

/* Serves the requests that wait, for as long as this thread stays the listener. Counts them. */
static int serve_polled(void) {
    int served = 0;
    BITSET_DRAIN(guest_slot, &shared->fs.requests) {
        served++;
        if (serve((uint32_t)guest_slot, NULL).leaves_backlog) {
            work_off_backlog();
        }
        if (!is_listening) {
            break;
        }
    }
    return served;
}

/* Returns how many requests it served. */
static int poll_until_idle(void) {
    int served = 0;
    uint64_t last_look = cpu_ticks();
    uint64_t give_up =
        last_look + (chosen_ticks ? chosen_ticks : SPINS_FOR_FIRST_REQUEST * spin_ticks);
    while (served < LONGEST_BURST && !bitset_may_have_members(&shared->fs.ringing) &&
           last_look < give_up) {
        int count = serve_polled();
        served += count;
        if (!is_listening) {
            break;
        }
        if (count > 0) {
            last_look = cpu_ticks();
            give_up = last_look + (chosen_ticks ? chosen_ticks : spin_ticks);
        }
        cpu_relax();
        uint64_t now = cpu_ticks();
        if (now - last_look > PREEMPTION_TICKS) {
            start_resting(now);
            break;
        }
        last_look = now;
    }
    return served;
}

static void answer_on_any_cpu(uint64_t ring) {
    wake_on_same_cpu(false);
    answer_plainly(ring);
    wake_on_same_cpu(true);
}

/*
 * A guest that rang while fs was awake on another CPU goes back to its own. Here it would queue
 * behind the previous caller, and its own CPU would idle until the scheduler's next tick.
 */
static void answer_on_callers_cpu(const struct seccomp_notif *ring) {
    uint64_t guest_cpu = ring->data.args[1];
    begin_answer();
    if (guest_cpu == current_cpu()) {
        answer_plainly(ring->id);
    } else {
        answer_on_any_cpu(ring->id);
    }
    end_answer();
}

/* Returns how many requests followed. */
static int answer_and_poll(uint64_t ring) {
    atomic_store(&shared->fs.spinning_cpu, current_cpu() + 1);
    answer_on_any_cpu(ring);
    int served = poll_until_idle();
    atomic_store(&shared->fs.spinning_cpu, 0); /* A guest that sees this rings instead. */
    return served;
}

/* Once no guest is left, newer kernels fail at once, and core needs the CPU to end us. */
static void nap_if_failures_repeat(int failure_count) {
    if (failure_count > TOLERATED_FAILURES) {
        nap(NAP_NANOS);
    }
}

static void receive(struct seccomp_notif *ring) {
    for (int count = 1; ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, ring) < 0; count++) {
        /* The caller was interrupted or killed first. */
        must(errno == EINTR || errno == ENOENT ? 0 : -1, "receive the guest's requests");
        nap_if_failures_repeat(count);
        *ring = (struct seccomp_notif){0};
    }
    bitset_remove(&shared->fs.ringing, (uint32_t)ring->data.args[0]);
}

/* Returns when another thread has become the listener. */
static void listen_for_requests(void) {
    static _Thread_local int streak_to_poll = SHORTEST_STREAK;
    int streak = 0;
    for (uint64_t last_answer = 0; is_listening; last_answer = cpu_ticks()) {
        struct seccomp_notif ring = {0};
        receive(&ring);
        bool after_a_pause = cpu_ticks() - last_answer > spin_ticks;
        streak = after_a_pause || !adapts || last_answer < rest.ends ? 0 : streak + 1;
        struct outcome outcome = serve((uint32_t)ring.data.args[0], &ring);
        bool polls = (streak >= streak_to_poll || chosen_ticks) && is_listening &&
                     outcome.owes_answer && !outcome.leaves_backlog;
        if (!polls) {
            if (outcome.owes_answer) {
                answer_on_callers_cpu(&ring);
            }
        } else if (answer_and_poll(ring.id) >= WORTHWHILE_BURST) {
            streak_to_poll = SHORTEST_STREAK;
        } else {
            streak_to_poll = streak_to_poll < LONGEST_STREAK ? 2 * streak_to_poll : LONGEST_STREAK;
            streak = 0;
        }
        if (outcome.leaves_backlog) {
            work_off_backlog();
        }
    }
}

void doorbell_assist(void) {
    for (;;) {
        sleep_until_listening();
        listen_for_requests();
    }
}

void doorbell_serve(int listener_fd, bool has_spare_cpu) {
    listener = listener_fd;
    uint32_t guest_ticks = shared->boot.spin_ticks; /* The guest may be running already. */
    spin_ticks = guest_ticks < MOST_SPIN_TICKS ? guest_ticks : MOST_SPIN_TICKS;
    chosen_ticks = has_spare_cpu ? tuning_spin_ticks(TUNED_FS) : 0;
    adapts = has_spare_cpu && !plan->tunings[TUNED_FS].has_spin;
    wake_on_same_cpu(true);
    is_listening = true;
    atomic_store(&shared->fs.shift, atomic_load(&shift));
    doorbell_assist();
}
