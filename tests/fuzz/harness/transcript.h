/* All the bytes that have gone one way on a connection, and how many of them have been taken. */
#pragma once

#include "ipc/channel.h"

#include <sys/param.h>

enum {
    TRANSCRIPT_SIZE = 32 * 1024
};

struct transcript {
    size_t size;
    size_t taken;
    char bytes[TRANSCRIPT_SIZE];
};

static inline struct span transcript_whole(struct transcript *transcript) {
    return (struct span){transcript->bytes, transcript->size};
}

static inline struct span transcript_untaken(struct transcript *transcript, size_t most) {
    return (struct span){transcript->bytes + transcript->taken,
                         MIN(transcript->size - transcript->taken, most)};
}

static inline struct span transcript_room(struct transcript *transcript, size_t most) {
    return (struct span){transcript->bytes + transcript->size,
                         MIN(TRANSCRIPT_SIZE - transcript->size, most)};
}

/* Returns how much has fitted. */
static inline size_t transcript_add(struct transcript *transcript, struct span data) {
    struct span room = transcript_room(transcript, data.size);
    memcpy(room.bytes, data.bytes, room.size);
    transcript->size += room.size;
    return room.size;
}

static inline bool span_starts_with(struct span whole, struct span start) {
    return start.size <= whole.size && memcmp(whole.bytes, start.bytes, start.size) == 0;
}

static inline struct span span_after(struct span whole, size_t count) {
    size_t skipped = MIN(count, whole.size);
    return (struct span){whole.bytes + skipped, whole.size - skipped};
}
