#include "files/transfer.h"

#include "requests.h"

long transfer_of_vector(struct transfer *transfer, struct segment segments[MAX_SEGMENTS],
                        guest_ptr vector, size_t count) {
    if (count > MAX_SEGMENTS) {
        return -EINVAL;
    }
    if (copy_in(segments, vector, count * sizeof *segments) < 0) {
        return -EFAULT;
    }
    *transfer = (struct transfer){.next = segments, .offset = AT_CURRENT_OFFSET};
    for (size_t i = 0; i < count; i++) {
        if ((int64_t)segments[i].size < 0) {
            return -EINVAL;
        }
        segments[i].size = smaller(segments[i].size, MAX_TRANSFER - transfer->left);
        transfer->left += segments[i].size;
    }
    return 0;
}

struct segment transfer_peek(struct transfer *transfer) {
    while (transfer->current.size == 0 && transfer->left > 0) {
        transfer->current = *transfer->next++;
    }
    return (struct segment){transfer->current.address,
                            smaller(transfer->current.size, transfer->left)};
}

void transfer_advance(struct transfer *transfer, size_t size) {
    while (size > 0) {
        size_t step = smaller(size, transfer_peek(transfer).size);
        transfer->current.address += step;
        transfer->current.size -= step;
        transfer->left -= step;
        transfer->done += step;
        size -= step;
    }
}

static long copy(struct transfer *transfer, uintptr_t bytes, size_t size, bool to_program) {
    struct transfer moved = *transfer;
    while (size > 0) {
        struct segment part = transfer_peek(&moved);
        size_t step = smaller(size, part.size);
        if (guarded_copy(to_program ? part.address : bytes, to_program ? bytes : part.address,
                         step) < 0) {
            return -EFAULT;
        }
        transfer_advance(&moved, step);
        bytes += step;
        size -= step;
    }
    *transfer = moved;
    return 0;
}

long transfer_store(struct transfer *transfer, const void *bytes, size_t size) {
    return copy(transfer, (uintptr_t)bytes, size, true);
}

long transfer_load(struct transfer *transfer, void *bytes, size_t size) {
    return copy(transfer, (uintptr_t)bytes, size, false);
}

static long copy_some(struct transfer *transfer, uintptr_t bytes, size_t size, bool to_program) {
    if (copy(transfer, bytes, size, to_program) == 0) {
        return (long)size;
    }
    size_t done = 0;
    while (done < size) {
        struct segment part = transfer_peek(transfer);
        size_t step =
            smaller(smaller(size - done, part.size), PAGE_BYTES - part.address % PAGE_BYTES);
        if (copy(transfer, bytes + done, step, to_program) < 0) {
            break;
        }
        done += step;
    }
    return done ? (long)done : -EFAULT;
}

long transfer_store_some(struct transfer *transfer, const void *bytes, size_t size) {
    return copy_some(transfer, (uintptr_t)bytes, size, true);
}

long transfer_load_some(struct transfer *transfer, void *bytes, size_t size) {
    return copy_some(transfer, (uintptr_t)bytes, size, false);
}

struct segment transfer_gather(struct transfer *transfer) {
    struct segment part = transfer_peek(transfer);
    size_t size = smaller(transfer->left, REQUEST_BUFFER_SIZE);
    struct transfer ahead = *transfer;
    if (part.size >= size || transfer_load(&ahead, request_buffer(), size) < 0) {
        return part;
    }
    return (struct segment){(guest_ptr)request_buffer(), size};
}
