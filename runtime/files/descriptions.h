/*
 * Open file descriptions and the descriptor tables that name them.
 *
 * A call that uses a description holds it, by naming it in its thread's record. A hold costs no
 * lock and no count. When a descriptor is closed under a thread that holds its description, the
 * closer passes its reference to that hold.
 */
#pragma once

#include "tables.h"
#include "thread.h"

#include <fcntl.h>

enum {
    LARGE_FILE_FLAG = 0100000 /* Linux adds it to what a 64-bit program opens. */
};

/* Each returns a held description, or NULL. */
struct description *description_create(enum description_kind kind, uint32_t flags);
struct description *description_hold_entry(uint32_t table_index);
struct description *description_hold_index(uint32_t index); /* from any process */

static inline struct description *description_hold_any(int fd) {
    return (unsigned)fd < MAX_DESCRIPTORS ? description_hold_entry(ANCHOR_COUNT + (unsigned)fd)
                                          : NULL;
}

void description_release(struct description *const *held);

/* Releases the variable's description at the end of its scope, unless it is NULL. */
#define AUTO_RELEASE __attribute__((cleanup(description_release)))

/* Most calls treat an O_PATH descriptor as closed. */
static inline struct description *description_hold(int fd) {
    struct description *description = description_hold_any(fd);
    if (description && description->kind == KIND_PATH) {
        description_release(&description);
        return NULL;
    }
    return description;
}

static inline bool is_in_tree(const struct description *description) {
    return description->kind >= KIND_FILE && description->kind <= KIND_FIFO;
}

static inline bool is_private(const struct description *description) {
    return is_in_tree(description) && description->node;
}

/* What Linux keeps of the flags of open. O_TMPFILE includes O_DIRECTORY. */
static inline uint32_t kept_flags(int flags) {
    const int beside_path = O_PATH | O_DIRECTORY | O_NOFOLLOW;
    const int usual =
        O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_NOATIME | O_NOFOLLOW | O_TMPFILE;
    return (uint32_t)(flags & O_PATH ? flags & beside_path : (flags & usual) | LARGE_FILE_FLAG);
}

static inline bool is_nonblocking(const struct description *description) {
    return atomic_load_explicit(&description->flags, memory_order_relaxed) & O_NONBLOCK;
}

static inline bool is_readable(const struct description *description) {
    uint32_t mode = atomic_load_explicit(&description->flags, memory_order_relaxed) & O_ACCMODE;
    return mode == O_RDONLY || mode == O_RDWR;
}

static inline bool is_writable(const struct description *description) {
    uint32_t mode = atomic_load_explicit(&description->flags, memory_order_relaxed) & O_ACCMODE;
    return mode == O_WRONLY || mode == O_RDWR;
}

/* The next five need the tables' lock. */

/* Gives a file a reference that outlasts every process, or takes that away. */
void description_pin(struct description *file);
void description_unpin(struct description *file);

/* Gives up a reference that the current process has just removed from its table or its holds. */
void description_drop(struct description *description);

/* The same for a reference of a process or thread that is dead. */
void description_unreference(struct description *description);
void description_destroy(struct description *description);

/* ---- The current process's table ---- */

/* Returns the lowest free descriptor from `lowest` up, now naming the description, or -EMFILE. */
long descriptor_install(struct description *description, bool close_on_exec, uint32_t lowest);

/* Installs both or neither, and stores their numbers for the program. */
long descriptor_install_pair(struct description *first, struct description *second,
                             bool close_on_exec, guest_ptr numbers);
bool descriptor_is_available(void);
bool descriptor_names(const struct description *description);
uint32_t descriptor_limit(void);

/* Makes a descriptor or an anchor name `description`, or nothing, and closes what it named. */
void descriptor_replace(uint32_t table_index, struct description *description, bool close_on_exec);
long descriptor_close(int fd);
void descriptors_close_on_exec(void);

/* These need the lock. The second is for a dead process, or one with no other thread. */
void descriptors_copy(uint32_t from_slot, uint32_t to_slot);
void descriptors_close_all(uint32_t slot);
