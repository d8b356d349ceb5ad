#include "stack_memory.h"

#include "lib/confine/fail.h"

#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/types.h>

enum {
    ARENA_SIZE = 96 * 1024 * 1024,
    GUARD_SIZE = 256,
    MAX_BLOCKS = 4096,
};

extern int link_fd; /* Its header would bring lwIP's in. */

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_heap_setup(void);
void __wrap_heap_setup(void);
void *__real_mem_malloc(size_t size);
void *__wrap_mem_malloc(size_t size);
void __real_mem_free(void *memory);
void __wrap_mem_free(void *memory);
void *__wrap_must_allocate(size_t count, size_t size);
ssize_t __real_read(int fd, void *bytes, size_t size);
ssize_t __wrap_read(int fd, void *bytes, size_t size);
ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned flags);
// NOLINTEND(bugprone-reserved-identifier)

static _Alignas(GUARD_SIZE) char arena[ARENA_SIZE];
static size_t arena_used;
static void *blocks[MAX_BLOCKS];
static size_t block_count;
static bool uses_own_heap;
static unsigned random_state;
static uint64_t successes_left;
static uint64_t failures_left;
static char *past_packet;
static size_t past_packet_size;

static void make_finding(const char *text, size_t size) {
    char message[256];
    (void)snprintf(message, sizeof message, "the stack does not fail: %.*s", (int)size, text);
    expect(false, message);
}

void stack_memory_setup(void) {
    message_route = make_finding;
    __real_heap_setup();
}

void stack_memory_begin(uint32_t seed) {
    random_state = seed;
    uses_own_heap = seed % 2;
}

void stack_memory_run_short(struct input *step) {
    successes_left = (uint8_t)step_number(step);
    failures_left = (uint8_t)step_number(step);
}

void __wrap_heap_setup(void) {
}

void *__wrap_mem_malloc(size_t size) {
    if (successes_left > 0) {
        successes_left--;
    } else if (failures_left > 0) {
        failures_left--;
        return NULL;
    }
    if (uses_own_heap) {
        return __real_mem_malloc(size);
    }
    return block_count < MAX_BLOCKS ? blocks[block_count++] = malloc(size) : NULL;
}

void __wrap_mem_free(void *memory) {
    if (uses_own_heap) {
        __real_mem_free(memory);
        return;
    }
    for (size_t i = block_count; i-- > 0;) {
        if (blocks[i] == memory) {
            blocks[i] = blocks[--block_count];
            break;
        }
    }
    free(memory);
}

void *__wrap_must_allocate(size_t count, size_t size) {
    char *memory = arena + arena_used;
    arena_used += roundup(count * size, GUARD_SIZE) + GUARD_SIZE;
    need(arena_used <= ARENA_SIZE ? 0 : -1, "allocate a table");
    ASAN_POISON_MEMORY_REGION(arena + arena_used - GUARD_SIZE, GUARD_SIZE);
    return memory;
}

/* The link's buffer is far larger than a packet, so what follows one is guarded until the next. */
ssize_t __wrap_read(int fd, void *bytes, size_t size) {
    if (fd != link_fd) {
        return __real_read(fd, bytes, size);
    }
    ASAN_UNPOISON_MEMORY_REGION(past_packet, past_packet_size);
    ssize_t count = __real_read(fd, bytes, size);
    past_packet = (char *)bytes + MAX(count, 0);
    past_packet_size = MIN(size - (size_t)MAX(count, 0), GUARD_SIZE);
    ASAN_POISON_MEMORY_REGION(past_packet, past_packet_size);
    return count;
}

ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned flags) {
    (void)flags;
    for (size_t i = 0; i < size; i++) {
        ((char *)bytes)[i] = (char)rand_r(&random_state);
    }
    return (ssize_t)size;
}

void stack_memory_end(void) {
    ASAN_UNPOISON_MEMORY_REGION(past_packet, past_packet_size);
    link_fd = -1;
    while (block_count > 0) {
        free(blocks[--block_count]);
    }
}
