/*
 * The stream inside a peer socket's connection, once the request has been answered. A Unix socket
 * ends in the same way whether it was closed in order or its process was killed, so the bytes
 * travel in frames: a 32-bit length in the host's order, and then that many bytes. The length 0 is
 * the orderly end. A connection that ends without it was aborted.
 */
#pragma once

#include "ipc/channel.h"

/* It starts as zeros. */
struct peer_frames {
    uint32_t unsent; /* of the frame that is being written */
    uint32_t unread; /* of the frame that is being read */
    uint32_t length; /* as much of the next frame's as has come */
    uint8_t length_size;
    bool has_ended;
    bool may_have_more; /* The last receive may have left something, be it only the end. */
};

/* These are as the backend's calls. Receiving gives -ECONNRESET for a stream that was aborted. */
long peer_frames_receive(struct peer_frames *frames, int socket, struct span space);
long peer_frames_send(struct peer_frames *frames, int socket, struct span data);

/* Returns 0 or -errno. */
int peer_frames_end(struct peer_frames *frames, int socket);
