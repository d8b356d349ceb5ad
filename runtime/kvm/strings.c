/* The few functions of <string.h> that the monitor and its compiler call. */
#include <stddef.h>

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    void *next = to;
    __asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
    return to;
}

void *memmove(void *to, const void *from, size_t size) {
    char *target = to;
    const char *source = from;
    for (size_t done = 0; done < size; done++) {
        size_t at = target < source ? done : size - 1 - done;
        target[at] = source[at];
    }
    return to;
}

void *memset(void *to, int byte, size_t size) {
    void *next = to;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
    return to;
}

int memcmp(const void *first, const void *second, size_t size) {
    const unsigned char *left = first;
    const unsigned char *right = second;
    for (size_t i = 0; i < size; i++) {
        if (left[i] != right[i]) {
            return left[i] - right[i];
        }
    }
    return 0;
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) {
        length++;
    }
    return length;
}
