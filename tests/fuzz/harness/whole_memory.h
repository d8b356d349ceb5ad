/* Names the parts of shared memory, each as a `struct table`. */
#pragma once

#include "ipc/areas.h"
#include "steps.h"

/* Shared memory with its areas at their full size. */
struct whole_memory {
    struct shared start;
    struct descriptor_table tables[MAX_PROCESSES];
    struct request requests[MAX_THREADS];
    char rings[MAX_ENDPOINTS][RING_SIZE];
    char private_files[PRIVATE_FILES_SIZE];
};

// NOLINTBEGIN(bugprone-macro-parentheses): they name a member
#define FIELD(member)                                                                              \
    { offsetof(struct shared, member), sizeof shared->member, 1, 0 }
#define MEMBER(member) ((struct whole_memory *)NULL)->member
#define TABLE_UP_TO(member, size)                                                                  \
    {                                                                                              \
        offsetof(struct whole_memory, member), size,                                               \
            sizeof MEMBER(member) / sizeof *MEMBER(member), sizeof *MEMBER(member)                 \
    }
#define TABLE(member) TABLE_UP_TO(start.member, sizeof *shared->member)
// NOLINTEND(bugprone-macro-parentheses)
