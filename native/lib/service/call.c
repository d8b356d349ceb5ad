#include "lib/service/call.h"

#include "ipc/areas.h"
#include "lib/service/report.h"
#include "lib/service/service.h"
#include "operations.h"

#include <errno.h>
#include <string.h>

_Static_assert(OPERATION_COUNT <= 64, "the plan keeps operations in one word");

/* Keeps the compiler from reading the shared original again in place of the copy. */
static void hold_copy(void) {
    __asm__ volatile("" ::: "memory");
}

bool call_take(struct call *call, uint32_t slot, enum request_state expected) {
    struct request *request = request_at(slot);
    uint32_t state = expected;
    if (!atomic_compare_exchange_strong(&request->state, &state, REQUEST_TAKEN)) {
        return false;
    }
    *call = (struct call){
        .guest = request->header,
        .slot = (uint32_t)(request - request_at(0)),
        .guest_buffer = request->buffer,
        .hand_in_fd = -1,
    };
    hold_copy();
    return true;
}

bool call_is_permitted(const struct call *call) {
    uint32_t operation = call->guest.operation;
    if (operation < OPERATION_COUNT && plan->operations >> operation & 1) {
        return true;
    }
    report_violation(&call->guest, -1, "", false);
    return false;
}

long call_copy_text(const struct call *call, size_t offset, char *text, size_t size) {
    if (offset > REQUEST_BUFFER_SIZE || size > REQUEST_BUFFER_SIZE - offset) {
        return -ENAMETOOLONG;
    }
    size_t length = strnlen(call->guest_buffer + offset, size);
    if (length == size) {
        return -ENAMETOOLONG;
    }
    memcpy(text, call->guest_buffer + offset, length);
    text[length] = '\0';
    hold_copy();
    return (long)strlen(text); /* The guest may have moved its NUL meanwhile. */
}

void call_finish(const struct call *call, long result) {
    struct request *request = request_at(call->slot);
    request->result = result;
    request->detail = call->detail;
    errno = 0; /* The guest has been told of any error, so `fail` must not take it for a cause. */
    atomic_store_explicit(&request->state, REQUEST_IDLE, memory_order_release);
}

void call_finish_and_wake(const struct call *call, long result) {
    call_finish(call, result);
    ipc_wake_futex(&request_at(call->slot)->state);
}
