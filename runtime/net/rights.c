#include "net/rights.h"

#include "net/envelope.h"

#include <sys/socket.h>

static struct parcel *parcel_at(uint32_t index) {
    return &tables()->parcels[index];
}

// NOLINTNEXTLINE(misc-no-recursion): a parcel may hold the last reference to a socket with parcels
static void discard(uint32_t index) {
    struct parcel parcel = *parcel_at(index);
    parcel_at(index)->receiver = 0;
    end_at(parcel.receiver)->parcels--;
    pool_return(&tables()->parcel_pool, index);
    description_unreference(description_at(parcel.description));
}

static uint32_t entry_of(int fd) {
    struct descriptor_table *table = current_process()->table;
    return (unsigned)fd < MAX_DESCRIPTORS ? table->entries[ANCHOR_COUNT + fd] & ENTRY_DESCRIPTION
                                          : 0;
}

long rights_check(const int *descriptors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!entry_of(descriptors[i])) {
            return -EBADF;
        }
    }
    return 0;
}

static long attach_all(uint32_t receiver, uint32_t size, const struct envelope *envelope) {
    uint32_t made[MAX_RIGHTS];
    uint32_t start = atomic_load(&endpoint_at(receiver)->written);
    for (uint32_t i = 0; i < envelope->rights_count; i++) {
        uint32_t description = entry_of(envelope->rights[i]);
        made[i] = description ? pool_take(&tables()->parcel_pool, 1, MAX_PARCELS) : 0;
        if (!made[i]) {
            while (i > 0) {
                discard(made[--i]);
            }
            return description ? -ETOOMANYREFS : -EBADF;
        }
        *parcel_at(made[i]) =
            (struct parcel){.description = description, .start = start, .size = size, .order = i};
        description_at(description)->references++;
        end_at(receiver)->parcels++;
        atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
        parcel_at(made[i])->receiver = receiver;
    }
    return 0;
}

long rights_attach(uint32_t receiver, uint32_t size, struct transfer *transfer) {
    struct envelope *envelope = transfer->envelope;
    if (!envelope || envelope->rights_count == 0) {
        return 0;
    }
    tables_lock();
    long result = end_at(receiver)->in_use ? attach_all(receiver, size, envelope) : 0;
    tables_unlock();
    envelope->rights_count = 0;
    return result;
}

/* The parcel that the reader comes to first, or 0. */
static uint32_t first_parcel(uint32_t endpoint, uint32_t *distance) {
    uint32_t consumed = atomic_load(&endpoint_at(endpoint)->consumed);
    uint32_t first = 0;
    for (uint32_t index = 1; index < tables()->parcel_pool.extent; index++) {
        const struct parcel *parcel = parcel_at(index);
        uint32_t ahead = parcel->start - consumed;
        if (parcel->receiver == endpoint &&
            (!first || ahead < *distance ||
             (ahead == *distance && parcel->order < parcel_at(first)->order))) {
            first = index;
            *distance = ahead;
        }
    }
    return first;
}

uint32_t rights_read_limit(uint32_t endpoint) {
    uint32_t limit = RING_SIZE;
    if (end_at(endpoint)->parcels > 0) {
        tables_lock();
        uint32_t distance = 0;
        uint32_t first = first_parcel(endpoint, &distance);
        limit = first ? distance + parcel_at(first)->size : limit;
        tables_unlock();
    }
    return limit;
}

static void install(struct description *description, struct transfer *transfer) {
    struct envelope *envelope = transfer->envelope;
    bool has_room = envelope && envelope->rights_count < envelope->rights_capacity;
    long fd =
        has_room ? descriptor_install(description, transfer->flags & MSG_CMSG_CLOEXEC, 0) : -1;
    if (fd >= 0) {
        envelope->rights[envelope->rights_count++] = (int)fd;
    } else if (envelope) {
        envelope->result_flags |= MSG_CTRUNC;
    }
}

void rights_deliver(uint32_t endpoint, uint32_t size, struct transfer *transfer) {
    if (end_at(endpoint)->parcels == 0) {
        return;
    }
    tables_lock();
    uint32_t distance = 0;
    for (uint32_t index; (index = first_parcel(endpoint, &distance)) && distance < size;) {
        install(description_at(parcel_at(index)->description), transfer);
        discard(index);
        transfer->stops_here = true;
    }
    tables_unlock();
}

// NOLINTNEXTLINE(misc-no-recursion): see discard
void rights_drop_all(uint32_t endpoint) {
    for (uint32_t index = 1; end_at(endpoint)->parcels > 0 && index < tables()->parcel_pool.extent;
         index++) {
        if (parcel_at(index)->receiver == endpoint) {
            discard(index);
        }
    }
}
