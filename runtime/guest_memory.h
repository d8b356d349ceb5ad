/* The program's memory. A bad pointer gives -EFAULT, as it does from Linux. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* An address that the program supplied. It is a number so that it cannot be dereferenced. */
typedef uintptr_t guest_ptr;

long guarded_copy(uintptr_t to, uintptr_t from, size_t size);
long guarded_copy_text(char *to, guest_ptr from, size_t size);

/* For a futex word, which other threads watch. The first gives 1 if it has replaced `expected`. */
long guarded_exchange(guest_ptr word, uint32_t expected, uint32_t desired);
long guarded_store(guest_ptr word, uint32_t value);

static inline long copy_in(void *to, guest_ptr from, size_t size) {
    return guarded_copy((uintptr_t)to, from, size);
}

static inline long copy_out(guest_ptr to, const void *from, size_t size) {
    return guarded_copy(to, (uintptr_t)from, size);
}

/* For results that the program may decline with a null pointer. */
static inline long copy_out_if_wanted(guest_ptr to, const void *from, size_t size) {
    return to ? copy_out(to, from, size) : 0;
}

/* For a structure that has grown with Linux: the program says how much of it it knows. */
long copy_in_growing(void *to, size_t known_size, guest_ptr from, size_t size, size_t first_size);
