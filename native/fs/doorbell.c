/*
 * How requests reach fs.
 *
 * Waking another CPU costs more than serving most requests. So a guest rings a doorbell, a syscall
 * that seccomp turns into a notification, and the kernel runs fs on the caller's own CPU. When
 * requests come back to back, fs lets the caller move to another CPU and polls for the next one,
 * which costs no syscall on either side. It stops as soon as it is idle, and starts less readily
 * each time that polling does not pay, as when all CPUs are busy.
 */
#include "fs/doorbell.h"

#include "fs/admission.h"
#include "fs/handles.h"
#include "fs/plugins.h"
#include "fs/revisions.h"
#include "fs/streams.h"
#include "ipc/cpu.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"
#include "lib/service/tuning.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Linux 6.6 added these. Without them every wake-up takes the scheduler's usual path. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum {
    SHORTEST_STREAK = 32,
    LONGEST_STREAK = 8192,
    WORTHWHILE_BURST = 16,
    SPINS_FOR_FIRST_REQUEST = 8, /* An idle CPU is slow to start. */
    /* A pause this long between two looks means that another process has had the CPU. */
    PREEMPTION_TICKS = 1000 * 1000,
    SHORTEST_REST_TICKS = 10 * 1000 * 1000,
    LONGEST_REST_TICKS = 2000 * 1000 * 1000,
    LONGEST_BURST = 4096, /* A ring that was not counted waits no longer than this. */
};

static int listener;
static uint64_t spin_ticks;
static uint64_t chosen_ticks; /* by the policy, which then has fs poll after every request */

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

struct hand_in {
    int fd; /* or -1 */
    uint32_t flags;
};

static const struct hand_in nothing = {.fd = -1};

/* `ring` is NULL for a request that polling has found. */
static struct hand_in serve(uint32_t guest_slot, const struct seccomp_notif *ring) {
    struct call call;
    if (!call_take(&call, guest_slot, REQUEST_FOR_FS)) {
        return nothing;
    }
    revisions_hold();
    handles_close_released();
    call.has_doorbell = ring != NULL;
    long result = admit(&call) ? detours_dispatch(&call) : -EPERM;
    revisions_release();
    if (ring && (call.streams_to_give || call.streams_to_take)) {
        streams_place(&call, listener, ring->id);
    }
    if (!call.deferred) {
        call_finish(&call, result);
    }
    return (struct hand_in){call.hand_in_fd, call.hand_in_survives_exec ? 0 : O_CLOEXEC};
}

static void answer(uint64_t id, struct hand_in hand_in) {
    struct seccomp_notif_addfd addition = {
        .id = id,
        .flags = SECCOMP_ADDFD_FLAG_SEND,
        .srcfd = (uint32_t)hand_in.fd,
        .newfd_flags = hand_in.flags,
    };
    if (hand_in.fd < 0 || ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition) < 0) {
        /* This fails only if the caller has been killed. */
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = id});
    }
}

/* Returns how many requests it served. */
static int poll_until_idle(void) {
    struct fs_mailbox *mailbox = &shared->fs;
    int served = 0;
    uint64_t last_look = cpu_ticks();
    uint64_t give_up =
        last_look + (chosen_ticks ? chosen_ticks : SPINS_FOR_FIRST_REQUEST * spin_ticks);
    while (served < LONGEST_BURST && !atomic_load(&mailbox->doorbells) && last_look < give_up) {
        BITSET_DRAIN(guest_slot, &mailbox->requests) {
            serve((uint32_t)guest_slot, NULL);
            served++;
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

/* Returns how many requests followed. */
static int answer_and_poll(uint64_t id) {
    atomic_store(&shared->fs.spinning_cpu, current_cpu() + 1);
    wake_on_same_cpu(false);
    answer(id, nothing);
    wake_on_same_cpu(true);
    int served = poll_until_idle();
    atomic_store(&shared->fs.spinning_cpu, 0); /* A guest that sees this rings instead. */
    return served;
}

static void count_doorbell(bool after_a_pause) {
    /* A guest killed while ringing leaves the count too high, so it starts over after a pause. */
    if (after_a_pause || atomic_fetch_sub(&shared->fs.doorbells, 1) == 0) {
        atomic_store(&shared->fs.doorbells, 0);
    }
}

void doorbell_serve(int listener_fd, bool has_spare_cpu) {
    listener = listener_fd;
    uint32_t guest_ticks = shared->boot.spin_ticks; /* The guest may be running already. */
    spin_ticks = guest_ticks < MOST_SPIN_TICKS ? guest_ticks : MOST_SPIN_TICKS;
    chosen_ticks = has_spare_cpu ? tuning_spin_ticks(TUNED_FS) : 0;
    bool adapts = has_spare_cpu && !plan->tunings[TUNED_FS].has_spin;
    wake_on_same_cpu(true);
    int streak = 0;
    int streak_to_poll = SHORTEST_STREAK;
    for (uint64_t last_answer = 0;; last_answer = cpu_ticks()) {
        struct seccomp_notif ring = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &ring) < 0) {
            must(errno == EINTR || errno == ENOENT ? 0 : -1, "receive the guest's requests");
            continue; /* The caller was interrupted or killed first. */
        }
        bool after_a_pause = cpu_ticks() - last_answer > spin_ticks;
        count_doorbell(after_a_pause);
        struct hand_in hand_in = serve((uint32_t)ring.data.args[0], &ring);
        streak = after_a_pause || !adapts || last_answer < rest.ends ? 0 : streak + 1;
        if ((streak < streak_to_poll && !chosen_ticks) || hand_in.fd >= 0) {
            answer(ring.id, hand_in);
        } else if (answer_and_poll(ring.id) >= WORTHWHILE_BURST) {
            streak_to_poll = SHORTEST_STREAK;
        } else {
            streak_to_poll = streak_to_poll < LONGEST_STREAK ? 2 * streak_to_poll : LONGEST_STREAK;
            streak = 0;
        }
    }
}
