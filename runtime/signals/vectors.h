/* The program's vector registers, which the runtime's own code never changes. */
#pragma once

#include "ipc/signal_context.h"
#include "tables.h"

enum {
    /* x87, SSE, AVX, AVX-512, protection keys and APX: all that Linux lets a child inherit. */
    INHERITED_FEATURES = 0x802e7,
    VECTOR_STATE_SIZE = 3072, /* They end at byte 2,696. */
    LEGACY_VECTOR_STATE_SIZE = 512,
    /* A magic number and the full size, in bytes that are left to software. */
    VECTOR_STATE_NOTE_OFFSET = 464,
};

struct vector_state {
    _Alignas(64) char bytes[VECTOR_STATE_SIZE];
};

static inline void vectors_save(struct vector_state *state) {
    if (shared->boot.has_xsave) {
        __asm__ volatile("xsave64 %0" : "+m"(*state) : "a"(INHERITED_FEATURES), "d"(0));
    } else {
        __asm__ volatile("fxsave64 %0" : "+m"(*state));
    }
}

static inline void vectors_restore(const struct vector_state *state) {
    if (shared->boot.has_xsave) {
        __asm__ volatile("xrstor64 %0" : : "m"(*state), "a"(INHERITED_FEATURES), "d"(0));
    } else {
        __asm__ volatile("fxrstor64 %0" : : "m"(*state));
    }
}

/* Of those in a signal frame. A frame may have none. */
static inline uint32_t vector_state_size(guest_ptr state) {
    uint32_t note[2];
    if (copy_in(note, state + VECTOR_STATE_NOTE_OFFSET, sizeof note) < 0) {
        return 0;
    }
    return note[0] == VECTOR_STATE_MAGIC ? note[1] : LEGACY_VECTOR_STATE_SIZE;
}
