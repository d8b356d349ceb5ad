/*
 * Tells racing.c of the reads that the C library makes for the product, which the compiler does not
 * report. racing.mk has the linker send these calls here.
 */
#include "racing.h"

#define CALLER __builtin_return_address(0)

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void *__real_memcpy(void *target, const void *source, size_t size);
void *__real_memmove(void *target, const void *source, size_t size);
int __real_memcmp(const void *first, const void *second, size_t size);
void *__real_memchr(const void *bytes, int wanted, size_t size);
size_t __real_strnlen(const char *text, size_t most);

void *__wrap_memcpy(void *target, const void *source, size_t size) {
    racing_before_read();
    __real_memcpy(target, source, size);
    racing_after_read(source, size, READ_BYTES, CALLER);
    return target;
}

void *__wrap_memmove(void *target, const void *source, size_t size) {
    racing_before_read();
    __real_memmove(target, source, size);
    racing_after_read(source, size, READ_BYTES, CALLER);
    return target;
}

/* AddressSanitizer turns the assignment of a struct into one of these. */
void *__wrap___asan_memmove(void *target, const void *source, size_t size)
    __attribute__((alias("__wrap_memmove")));
void *__wrap___asan_memcpy(void *target, const void *source, size_t size)
    __attribute__((alias("__wrap_memcpy")));

int __wrap_memcmp(const void *first, const void *second, size_t size) {
    racing_before_read();
    int order = __real_memcmp(first, second, size);
    racing_after_read(first, size, READ_BYTES, CALLER);
    racing_after_read(second, size, READ_BYTES, CALLER);
    return order;
}

void *__wrap_memchr(const void *bytes, int wanted, size_t size) {
    racing_before_read();
    void *found = __real_memchr(bytes, wanted, size);
    racing_after_read(bytes, size, READ_BYTES, CALLER);
    return found;
}

static size_t measure(const char *text, size_t most, const void *caller) {
    racing_before_read();
    size_t length = __real_strnlen(text, most);
    racing_after_read(text, length < most ? length + 1 : most, READ_TEXT, caller);
    return length;
}

size_t __wrap_strnlen(const char *text, size_t most) {
    return measure(text, most, CALLER);
}

size_t __wrap_strlen(const char *text) {
    return measure(text, PTRDIFF_MAX, CALLER);
}
// NOLINTEND(bugprone-reserved-identifier)
