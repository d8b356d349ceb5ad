#include "host/switch/restarts.h"

#include "host/switch/socket_calls.h"

#include <errno.h>
#include <sys/syscall.h>

enum {
    THREAD_SLOTS = 64
};

static struct attempt {
    struct call call;
    struct guest_address address;
    long result; /* CALL_IS_PENDING until it has one */
    bool was_refused;
    bool may_be_dropped; /* although it was accepted */
} attempts[THREAD_SLOTS];

/* The thread's last attempt if this call has the same registers, or else NULL. */
static struct attempt *attempt_like(const struct call *call) {
    struct attempt *attempt = &attempts[call->thread % THREAD_SLOTS];
    bool is_same = attempt->call.thread == call->thread &&
                   memcmp(&attempt->call.guest, &call->guest, sizeof call->guest) == 0;
    return is_same ? attempt : NULL;
}

void restarts_note_call(const struct call *call, int socket, const struct guest_address *address) {
    struct attempt *attempt = attempt_like(call);
    if (!attempt || memcmp(&attempt->address.storage, &address->storage, address->size) != 0) {
        attempt = &attempts[call->thread % THREAD_SLOTS];
        *attempt = (struct attempt){.call = *call, .address = *address, .result = CALL_IS_PENDING};
    }
    attempt->may_be_dropped =
        !workload_is_fenced && (call->guest.nr == SYS_bind || socket_blocks(socket));
}

static bool has_taken_effect(long result) {
    return result == 0 || result == -EINPROGRESS;
}

long restarts_correct(const struct call *call, long result) {
    const struct attempt *first = attempt_like(call);
    bool says_done =
        call->guest.nr == SYS_bind ? result == -EINVAL : result == -EISCONN || result == -EALREADY;
    if (!first || !says_done) {
        return result;
    }
    bool is_lost = first->was_refused ? has_taken_effect(first->result)
                                      : first->may_be_dropped && first->result == 0;
    return is_lost ? first->result : result;
}

/* An attempt that was cut short has changed nothing, so the one before it still counts. */
void restarts_note_answer(const struct call *call, long result, bool was_accepted) {
    struct attempt *attempt = attempt_like(call);
    if (attempt && (was_accepted || has_taken_effect(result))) {
        attempt->result = result;
        attempt->was_refused = !was_accepted;
    }
}
