/*
 * What stands in, on the host, for a file that the host does not have: a volume's or a plugin's.
 * A memfd holds its contents while it is mapped.
 *
 * A mapping outlives every handle. To learn when the last one has gone, each lent descriptor holds
 * an open-file lock, which the kernel drops with the last mapping made from it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct stand_in {
    int memory_fd;        /* or -1 */
    bool may_hold_stores; /* through a mapping, which the backend has not seen */
    uint32_t loan_count;  /* A store that waits for a plugin may be overtaken by a loan. */
};

#define NO_STAND_IN ((struct stand_in){.memory_fd = -1})

/* A descriptor for the guest to map. The caller closes it. */
int stand_in_lend(struct stand_in *stand_in, bool writable);

bool stand_in_is_mapped(const struct stand_in *stand_in);
void stand_in_drop_memory(struct stand_in *stand_in);

/* Where stores go. `store` gets each chunk in `buffer`, and writes what differs from its own. */
struct store_target {
    uint64_t file_size;
    char *buffer;
    size_t buffer_size;
    int (*store)(void *context, size_t size, uint64_t offset);
    void *context;
};

int stand_in_store(struct stand_in *stand_in, const struct store_target *target);
