/* The tables of sockets in /proc/net. fs opens them, but only the runtime knows the sockets. */
#pragma once

#include "files/transfer.h"

static inline bool is_socket_table(const struct description *file) {
    return file->device >= DEVICE_TCP_TABLE;
}

long socket_table_read(struct description *table, struct transfer *transfer, int64_t offset);
