/* What the tables keep about System V objects and POSIX message queues. */
#pragma once

#include "ipc/credentials.h"

enum object_family {
    FAMILY_SEGMENTS,
    FAMILY_SEMAPHORES,
    FAMILY_MESSAGES,
    FAMILY_COUNT,
};

enum {
    MAX_OBJECTS = 1024, /* in each family */
    MAX_ATTACHMENTS = 16384,
    MAX_SET_SIZE = 256,
    MAX_SEMAPHORE_OPERATIONS = 500,
    MAX_UNDO_ENTRIES = 16384,
    MAX_MESSAGES = 4096,
    MAX_MESSAGE_SIZE = 8192,
    MAX_NAMED_QUEUES = 256,
    LARGEST_SEMAPHORE_VALUE = 32767,
    USUAL_QUEUE_CAPACITY = 16384,
};

#define LARGEST_SEGMENT (1ULL << 62)

struct ipc_object {
    bool in_use;
    bool is_removed; /* a segment that is still attached */
    uint16_t sequence;
    int32_t key;
    uint32_t mode;
    uint32_t file; /* a segment's description */
    struct identity owner;
    struct identity creator;
    int32_t creator_pid;
    uint64_t size; /* a segment's bytes, a set's semaphores, or the bytes that a queue takes */
    int64_t changed_at;
    /* The last attach and detach, or send and receive. A set uses the first time. */
    int64_t used_at[2];
    int32_t used_by[2];
};

struct attachment {
    uint32_t process; /* 0 if the entry is free */
    uint32_t segment;
    uintptr_t address;
};

struct semaphore {
    int32_t value;
    int32_t pid;
};

struct undo_entry {
    uint32_t process; /* 0 if the entry is free */
    uint16_t set;
    uint16_t number;
    int32_t adjustment;
};

/* Stores that must all happen. Setting the count commits them, and recovery repeats them. */
struct journal {
    uint32_t count;
    struct {
        uint32_t offset; /* in the tables */
        int32_t value;
    } stores[3 * MAX_SEMAPHORE_OPERATIONS];
};

struct stored_message {
    uint32_t queue; /* 0 if the entry is free */
    uint32_t size;
    uint64_t order;
    int64_t type; /* or priority */
};

struct notification {
    int32_t signal;
    uintptr_t value;
    uint32_t socket; /* For SIGEV_THREAD, the endpoint on which the C library awaits the cookie. */
    uint32_t generation;
    uint8_t cookie[32];
};

struct named_queue {
    bool has_name;
    uint32_t mode;
    struct identity owner;
    int64_t most_messages;
    int64_t largest_message;
    int32_t listener; /* the process that has asked to be notified, or 0 */
    struct notification notification;
    char name[256];
};

struct ipc_tables {
    uint32_t object_extents[FAMILY_COUNT];
    uint32_t attachment_extent;
    uint32_t undo_extent;
    uint32_t message_extent;
    uint64_t next_order;
    struct journal journal;
    struct ipc_object objects[FAMILY_COUNT][MAX_OBJECTS];
    struct attachment attachments[MAX_ATTACHMENTS];
    struct undo_entry undo_entries[MAX_UNDO_ENTRIES];
    struct named_queue named_queues[MAX_NAMED_QUEUES];
    struct stored_message messages[MAX_MESSAGES];
    struct semaphore semaphores[MAX_OBJECTS][MAX_SET_SIZE];
    char message_bytes[MAX_MESSAGES][MAX_MESSAGE_SIZE];
};
