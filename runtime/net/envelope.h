/* What sendmsg and recvmsg carry besides the bytes. */
#pragma once

#include "tables.h"

enum {
    MAX_RIGHTS = 253,
    DEFAULT_HOP_LIMIT = 64,
};

/* Where a record comes from. */
struct origin {
    struct address source;
    struct address target;
    uint8_t hop_limit;
    uint8_t traffic_class;
    int32_t pid;
    int64_t time; /* of its arrival, if the receiver has asked for that */
    struct unix_name name;
};

/* The fields of the origin that a sender's control messages have set. */
enum {
    CHOSE_SOURCE = 1,
    CHOSE_HOP_LIMIT = 2,
    CHOSE_TRAFFIC_CLASS = 4,
};

struct envelope {
    /* The destination when sending, if `is_addressed`. */
    bool is_addressed;
    struct address address;
    struct unix_name name;
    struct origin origin;
    int chosen;
    int result_flags; /* MSG_TRUNC and MSG_CTRUNC */
    /* Descriptors to pass, or those that have arrived. */
    uint32_t rights_count;
    uint32_t rights_capacity;
    int rights[MAX_RIGHTS];
};

/* Leaves the large array alone. */
static inline void envelope_clear(struct envelope *envelope) {
    __builtin_memset(envelope, 0, offsetof(struct envelope, rights));
}
