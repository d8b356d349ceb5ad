/*
 * What a lenient server or proxy makes of a stream: which sites it would serve, by TLS or HTTP/1.
 * It reads the whole stream at once and shares no code with the product's scanners, so that it can
 * judge them. Real servers disagree about odd requests, and each dialect is one such disagreement.
 */
#pragma once

#include "ipc/channel.h"

enum dialect {
    ENDS_LINES_AT_RETURN = 1 << 0,     /* A carriage return alone ends a line. */
    ENDS_CHUNK_LINES_AT_BOTH = 1 << 1, /* A line feed alone is part of a chunk's extension. */
    PREFERS_FIRST_LENGTH = 1 << 2,
    PREFERS_LENGTH_TO_CHUNKS = 1 << 3,
};

struct web_server {
    unsigned dialect;
    bool has_seen_end; /* so it acts on a last line that has no line break */
    /* The name is as it was sent. The port is 0 unless a proxy is asked for one. */
    void (*serve)(struct span name, uint16_t port);
};

void web_server_read(const struct web_server *server, struct span stream);
