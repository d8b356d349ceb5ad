/*
 * The channel between the fs service and a plugin, version 1. A plugin in C needs only plugin.h.
 *
 * It is the file at descriptor 3, mapped shared. `turn` says who may use the rest. A side that is
 * done stores the other's turn with release order, and wakes that word as a shared futex. The
 * plugin has the first turn, in which it sets `plugin_version` and nothing else.
 */
#pragma once

#include "plugin_types.h"

#define LITESHIELD_CHANNEL_FD 3
#define LITESHIELD_DATA_SIZE 131072
#define LITESHIELD_ATTRIBUTE_SIZE 65536

enum liteshield_turn {
    LITESHIELD_TURN_PLUGIN,
    LITESHIELD_TURN_SERVICE,
};

/* Each is the function of that name in plugin.h, about `node`. Further arguments -> results. */
enum liteshield_operation {
    LITESHIELD_STAT = 1,         /* -> status */
    LITESHIELD_LOOKUP,           /* name -> node, status */
    LITESHIELD_LIST,             /* offset, size (most entries) -> result (their count), entries */
    LITESHIELD_READ,             /* offset, size -> data */
    LITESHIELD_MEASURE,          /* -> space */
    LITESHIELD_GET_ATTRIBUTE,    /* name, size -> data */
    LITESHIELD_LIST_ATTRIBUTES,  /* size -> data */
    LITESHIELD_WRITE,            /* offset, size, data */
    LITESHIELD_CHANGE,           /* flags (the fields), status */
    LITESHIELD_ALLOCATE,         /* flags (the mode), offset, size */
    LITESHIELD_SYNC,             /* */
    LITESHIELD_CREATE,           /* name (may be empty), status, size and data (a target with its
                                    NUL, or 0) -> node */
    LITESHIELD_LINK,             /* name, other (the file) */
    LITESHIELD_REMOVE,           /* name */
    LITESHIELD_RENAME,           /* name, other (the new directory), new_name, flags (exchange) */
    LITESHIELD_DISCARD,          /* */
    LITESHIELD_SET_ATTRIBUTE,    /* name, size, data */
    LITESHIELD_REMOVE_ATTRIBUTE, /* name */
    LITESHIELD_FINISH,           /* It is answered by exiting. */
};

struct liteshield_request {
    uint32_t operation;
    uint32_t flags;
    liteshield_node node;
    liteshield_node other;
    uint64_t offset;
    uint64_t size;
    struct liteshield_status status;
    char name[LITESHIELD_NAME_SIZE];
    char new_name[LITESHIELD_NAME_SIZE];
};

struct liteshield_reply {
    int64_t result; /* -EOPNOTSUPP for an operation that the plugin does not know */
    liteshield_node node;
    struct liteshield_status status;
};

struct liteshield_channel {
    /* These four are the same in every version. */
    uint32_t turn;
    uint32_t service_version; /* the newest that the service speaks */
    uint32_t plugin_version;
    uint32_t refused_call; /* optional: one more than the number of a call that raised SIGSYS */

    uint64_t spin_ticks; /* how long to poll `turn` before sleeping, as RDTSC counts */
    struct liteshield_request request;
    struct liteshield_reply reply;
    union {
        char data[LITESHIELD_DATA_SIZE];
        struct liteshield_entry entries[LITESHIELD_DATA_SIZE / sizeof(struct liteshield_entry)];
        struct liteshield_space space;
    };
};
