/*
 * Host calls with paths, for a process that still sees the host's files once it is confined.
 *
 * Seccomp cannot read a path, but it can compare a pointer. Each call is therefore registered with
 * all its arguments during set-up, what they point to is kept in memory that is then made
 * read-only, and a filter refuses every other use of these syscalls. The plan's filter allows no
 * call that could make the memory writable again.
 */
#pragma once

#include <stddef.h>

enum {
    PINNED_ARGUMENTS = 5
};

struct pinned_call {
    long number;
    long arguments[PINNED_ARGUMENTS];
};

/* Copies a path or a structure to the memory that will be read-only, and returns its address. */
long pin_bytes(const void *bytes, size_t size);
long pin_text(const char *text);

const struct pinned_call *pin_call(struct pinned_call call);

/* Returns what syscall(2) does. It may also be used before pins_enforce. */
long pinned_make(const struct pinned_call *call);

/* From now on openat2, renameat2 and unlinkat work only as they were registered. */
void pins_enforce(void);
