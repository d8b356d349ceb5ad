/* What sendmsg and recvmsg carry besides the bytes. */
#pragma once

#include "tables.h"

enum {
    MAX_RIGHTS = 253
};

struct envelope {
    /* The destination when sending, if `is_addressed`, and the source when receiving. */
    bool is_addressed;
    struct address address;
    struct unix_name name;
    int32_t sender_pid;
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
