/* The devices of /dev. */
#include "files/transfer.h"
#include "random.h"

static long read_zeros(struct transfer *transfer) {
    static const char zeros[PAGE_BYTES];
    long result = 0;
    while (transfer->left > 0 && result == 0) {
        result = transfer_store(transfer, zeros, smaller(transfer->left, sizeof zeros));
    }
    return transfer_result(transfer, result);
}

static long read_random(struct transfer *transfer) {
    long result = 0;
    while (transfer->left > 0 && result >= 0) {
        struct segment part = transfer_peek(transfer);
        result = random_fill(part.address, part.size);
        transfer_advance(transfer, result > 0 ? (size_t)result : 0);
    }
    return transfer_result(transfer, result);
}

static long device_read(struct description *description, struct transfer *transfer) {
    switch (description->device) {
    case DEVICE_NULL:
        return 0;
    case DEVICE_RANDOM:
        return read_random(transfer);
    default:
        return read_zeros(transfer);
    }
}

static long device_write(struct description *description, struct transfer *transfer) {
    return description->device == DEVICE_FULL ? -ENOSPC : (long)transfer->left;
}

const struct file_operations device_operations = {.read = device_read, .write = device_write};
