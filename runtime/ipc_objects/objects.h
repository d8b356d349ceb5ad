/*
 * System V objects and POSIX message queues. They live in the guest's tables, so the host's are out
 * of reach and none outlasts the sandbox. Everything here needs the tables' lock.
 */
#pragma once

#include "tables.h"
#include "thread.h"

#include <sys/ipc.h>

enum {
    MAY_READ = 4,
    MAY_WRITE = 2,
};

static inline struct ipc_tables *ipc_tables(void) {
    return &tables()->ipc;
}

static inline uint32_t object_index(enum object_family family, const struct ipc_object *object) {
    return (uint32_t)(object - ipc_tables()->objects[family]);
}

/*
 * Finds the object with the key, or else a free one, filled in but not yet in use. An object that
 * exists must have at least `size`.
 */
long object_get(enum object_family family, int key, int flags, uint64_t size,
                struct ipc_object **object);
long object_id(enum object_family family, const struct ipc_object *object);
/* Puts the object into use, if it is not, and returns its ID. */
long object_publish(enum object_family family, struct ipc_object *object);
long object_find(enum object_family family, int id, uint32_t access, struct ipc_object **object);
/* For the commands that list a family. Returns the ID of the object at an index. */
long object_find_at(enum object_family family, int index, uint32_t access,
                    struct ipc_object **object);
/* Like object_find, for an object that the caller is to change or remove. */
long object_find_owned(enum object_family family, int id, struct ipc_object **object);
/* For a call that has waited: an object that it found before and no longer does has been removed.
 */
long object_find_again(enum object_family family, int id, uint32_t access, bool *found_before,
                       struct ipc_object **object);
struct ipc_perm object_permissions(const struct ipc_object *object);
void object_set_permissions(struct ipc_object *object, const struct ipc_perm *permissions);
void object_note_use(struct ipc_object *object, int which, int pid);
int64_t seconds_now(void);

/* How many threads' `waits_for` is this. */
long count_waiters(uint32_t code);

/* IPC_INFO, or with `wants_usage` the family's own. They take the lock themselves. */
long segments_summarise(bool wants_usage, guest_ptr address);
long semaphores_summarise(bool wants_usage, guest_ptr address);
long keyed_queues_summarise(bool wants_usage, guest_ptr address);

uint64_t segment_count_attachments(const struct ipc_object *segment);
void segments_inherit(uint32_t parent_slot, uint32_t child_slot);
void segments_detach_all(uint32_t slot);
void segments_recover(void);
void semaphores_undo(uint32_t slot, int pid);
void semaphores_replay_journal(void);
/* Counts the references that segments hold, and finishes what a dead process left half done. */
void ipc_objects_recover(void);

/* ---- The messages of both kinds of queue, each of which has a number other than 0 ---- */

static inline uint32_t keyed_queue_number(const struct ipc_object *queue) {
    return 1 + object_index(FAMILY_MESSAGES, queue);
}

struct queue_contents {
    uint32_t count;
    uint64_t bytes;
};

struct queue_contents messages_measure(uint32_t queue);
/* Returns 0, -EFAULT, or -EAGAIN if the sandbox has no room. */
long messages_add(uint32_t queue, int64_t type, guest_ptr bytes, size_t size);
/* The oldest of those that rank highest, or NULL. A negative rank rules a message out. */
struct stored_message *messages_choose(uint32_t queue,
                                       int64_t (*rank)(int64_t type, const void *context),
                                       const void *context);
/* Copies out at most `size` bytes and removes the message. Returns the count or -EFAULT. */
long messages_take(struct stored_message *message, guest_ptr bytes, size_t size);
void messages_drop_all(uint32_t queue);
