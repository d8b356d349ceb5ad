#include "tree/private/read_ahead.h"

#include "ipc/cpu.h"
#include "requests.h"
#include "tree/private/lower.h"

enum {
    COPIES_SIZE = 1024 * 1024,
    LARGEST_FILE = 32 * 1024,
    MOST_FILES = 64,

    /* An open takes a copy for at most 50 ms, on any processor of 1 GHz or more. */
    TICK_SHIFT = 20,
    LIFETIME = 47,

    /*
     * Reading a file ahead costs credit, and opening one earns some. So a program that opens files
     * here and there has at most one in eight read in vain, and one that opens them all soon gets
     * whole directories.
     */
    COST_OF_A_FILE = 8,
    CREDIT_FOR_A_MISS = 1,
    CREDIT_FOR_A_HIT = 2 * COST_OF_A_FILE,
    MOST_CREDIT = MOST_FILES * COST_OF_A_FILE,
};

static struct read_ahead_ring *ring(void) {
    return &private_files()->read_ahead;
}

static uint32_t now(void) {
    return (uint32_t)(cpu_ticks() >> TICK_SHIFT);
}

static char *bytes_of(const struct lower_copy *copy) {
    return (char *)heap_at(ring()->block.place) + (copy->end - copy->size) % COPIES_SIZE;
}

static bool is_intact(const struct lower_copy *copy) {
    return copy->end != 0 && atomic_load(&ring()->end) - (copy->end - copy->size) <= COPIES_SIZE;
}

/* ---- With the tables' lock ---- */

static bool has_fresh_copy(const struct node *node) {
    return is_intact(&node->copy) && now() - node->copy.made < LIFETIME;
}

/* A file without blocks may be one of the kernel's. One that is opened often is kept open instead.
 */
static bool suits_copy(const struct node *node) {
    return !node->lacks_status && node->storage == STORAGE_LOWER && node->status.blocks > 0 &&
           node->status.size > 0 && node->status.size <= LARGEST_FILE &&
           node->lower_opens < OPENS_BEFORE_KEEPING;
}

static bool needs_copy(const struct node *node) {
    return suits_copy(node) && !has_fresh_copy(node);
}

static void earn(uint32_t credit) {
    ring()->credit = (uint32_t)smaller(ring()->credit + credit, MOST_CREDIT);
}

static bool has_ring(void) {
    if (!ring()->block.place) {
        JOURNAL_SET(ring()->block, heap_take(COPIES_SIZE));
        transaction_finish(0);
    }
    return ring()->block.place != 0;
}

/* No copy wraps around. The ring's end moves first, which a reader looks at last. */
static void store_copy(struct node *node, const char *bytes, uint16_t size) {
    uint64_t start = atomic_load(&ring()->end);
    uint64_t room = COPIES_SIZE - start % COPIES_SIZE;
    struct lower_copy copy = {
        .end = start + (size > room ? room : 0) + size, .made = now(), .size = size};
    atomic_store(&ring()->end, copy.end);
    memcpy(bytes_of(&copy), bytes, size);
    node->copy.end = 0; /* A process that is killed from here on leaves the node without a copy. */
    atomic_signal_fence(memory_order_release);
    node->copy = (struct lower_copy){.made = copy.made, .size = size};
    node->status.size = size;
    atomic_signal_fence(memory_order_release);
    node->copy.end = copy.end;
}

static void store_copies(const struct lower_batch *batch) {
    const char *bytes = request_buffer() + looked_ahead_bytes_offset(batch->count);
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct file_status *status = &lower_batch_statuses()[i];
        struct node *node = node_referred_to(batch->nodes[i]);
        if (node && needs_copy(node) && status->size > 0 && status->size <= LARGEST_FILE) {
            store_copy(node, bytes, (uint16_t)status->size);
        }
        bytes += status->size;
    }
}

/* It gives the lock up for the request. */
static void read_with_neighbours(const struct node *node) {
    struct lower_batch batch;
    lower_prepare_batch(node, needs_copy, 1 + ring()->credit / COST_OF_A_FILE, &batch);
    if (batch.count < 2 || !has_ring()) {
        return;
    }
    ring()->credit -= (batch.count - 1) * COST_OF_A_FILE;
    tables_unlock();
    long result = lower_send_batch(&batch, true);
    tables_lock();
    if (result == 0) {
        store_copies(&batch);
    }
}

static bool take_copy(struct description *description, struct node *node) {
    bool is_hit = has_fresh_copy(node);
    earn(is_hit && !node->copy.was_opened ? CREDIT_FOR_A_HIT : CREDIT_FOR_A_MISS);
    if (!is_hit && ring()->credit >= COST_OF_A_FILE) {
        read_with_neighbours(node);
    }
    if (!suits_copy(node) || !has_fresh_copy(node)) {
        return false;
    }
    node->copy.was_opened = true;
    node->lower_opens++;
    open_file_of(description)->copy = node->copy;
    return true;
}

/* ---- Without it ---- */

bool read_ahead_open(struct description *description) {
    struct node *node = node_at(description->node);
    tables_lock();
    bool has_copy = suits_copy(node) && take_copy(description, node);
    tables_unlock();
    return has_copy;
}

bool read_ahead_read(const struct description *description, struct transfer *transfer,
                     uint64_t offset, long *result) {
    const struct lower_copy *copy = &open_file_of(description)->copy;
    if (!is_intact(copy) || description->lower_contents) {
        return false;
    }
    struct transfer attempt = *transfer;
    size_t size = offset < copy->size ? smaller(attempt.left, copy->size - offset) : 0;
    long error = size > 0 ? transfer_store(&attempt, bytes_of(copy) + offset, size) : 0;
    atomic_thread_fence(memory_order_acquire); /* The bytes are read before the ring's end. */
    if (!is_intact(copy)) {
        return false;
    }
    *transfer = attempt;
    *result = error < 0 ? error : (long)size;
    return true;
}
