/*
 * One request, as a service sees it. The header is copied out of shared memory once, so it holds
 * still while it is checked; its values are the guest's and mean nothing until then.
 */
#pragma once

#include "ipc/shared.h"

#include <stdbool.h>
#include <stddef.h>

struct call {
    struct request_header guest;
    uint32_t slot;
    /* Shared memory, REQUEST_BUFFER_SIZE bytes. Only opaque data and replies are used in place. */
    char *guest_buffer;
    uint32_t detail;
    int hand_in_fd; /* set by a handler whose reply is a descriptor */
    bool hand_in_survives_exec;
    bool closes_hand_in;     /* It was made for the guest, and no handle holds it. */
    uint8_t streams_to_give; /* This and the next have a bit for each: see fs/streams.h. */
    uint8_t streams_to_take;
    bool has_doorbell;
    bool has_turn;                  /* see fs/turns.h */
    bool uses_real_identity;        /* as access does */
    const struct mount *only_mount; /* that the request may reach, if any: see fs/admission.h */
};

/* Takes the slot's request if it is in state `expected`. */
bool call_take(struct call *call, uint32_t slot, enum request_state expected);

/* Whether an allowed syscall asks for this operation. If none does, that is a violation. */
bool call_is_permitted(const struct call *call);

/* Copies out the string at `offset`, and returns its length or -ENAMETOOLONG. */
long call_copy_text(const struct call *call, size_t offset, char *text, size_t size);

void call_finish(const struct call *call, long result);

/* For a caller that sleeps on its slot, as opposed to polling it or waiting in the doorbell. */
void call_finish_and_wake(const struct call *call, long result);
