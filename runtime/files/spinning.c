#include "files/spinning.h"

#include "files/ends.h"
#include "ipc/cpu.h"

enum {
    FEWEST_SKIPS = 4, /* A short-lived process never spins. */
    MOST_SKIPS = 1024,
};

static bool has_guest_peer(const struct description *description) {
    bool is_channel = description->kind == KIND_PIPE || description->kind == KIND_FIFO ||
                      description->kind == KIND_SOCKET;
    return is_channel &&
           (description->kind == KIND_FIFO || end_at(peer_of(description->endpoint))->in_use);
}

/* Changes whenever bytes arrive or leave, or a side closes. */
static uint32_t activity(uint32_t endpoint) {
    const struct endpoint *own = endpoint_at(endpoint);
    return atomic_load(&own->written) + atomic_load(&own->consumed) +
           atomic_load(&endpoint_at(peer_of(endpoint))->consumed) + end_state(endpoint);
}

static long spin(uint32_t endpoint, long (*attempt)(void *), void *context, bool *has_paid) {
    for (uint64_t give_up = cpu_ticks() + shared->boot.spin_ticks;;
         give_up = cpu_ticks() + shared->boot.spin_ticks) {
        uint32_t before = activity(endpoint);
        long result = attempt(context);
        if (result != -EAGAIN) {
            *has_paid = true;
            return result;
        }
        while (activity(endpoint) == before) {
            if (current_thread()->pending || cpu_ticks() > give_up) {
                return -EAGAIN;
            }
            cpu_relax();
        }
        if (++current_thread()->spinning.rounds % MOST_SKIPS == 0) {
            return -EAGAIN; /* Others may be taking all that comes, and the caller may have a
                               timeout. */
        }
    }
}

long spin_and_retry(const struct description *description, long (*attempt)(void *), void *context) {
    struct spinning *history = &current_thread()->spinning;
    if (shared->boot.cpu_count < 2 || !has_guest_peer(description)) {
        return -EAGAIN;
    }
    if (!history->pays && ++history->skipped < (uint32_t)FEWEST_SKIPS << history->failures) {
        return -EAGAIN;
    }
    history->pays = false;
    history->skipped = 0;
    long result = spin(description->endpoint, attempt, context, &history->pays);
    if (history->pays) {
        history->failures -= history->failures > 0;
    } else {
        history->failures += FEWEST_SKIPS << history->failures < MOST_SKIPS;
    }
    return result;
}
