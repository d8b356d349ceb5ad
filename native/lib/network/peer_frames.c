#include "lib/network/peer_frames.h"

#include "lib/network/backend.h"

#include <errno.h>
#include <sys/param.h>

enum {
    LENGTH_SIZE = sizeof(uint32_t),
    STAGING_SIZE = 16 * 1024,
};

/* A frame's length and its first bytes share one call. The rest of a long frame is not copied. */
static char staging[STAGING_SIZE];

/* Copies the frames' contents from `framed` to `target`, and returns their size. */
static size_t unframe(struct peer_frames *frames, struct span framed, char *target) {
    size_t size = 0;
    for (size_t offset = 0; offset < framed.size && !frames->has_ended;) {
        if (frames->unread > 0) {
            size_t part = MIN(frames->unread, framed.size - offset);
            memcpy(target + size, framed.bytes + offset, part);
            frames->unread -= (uint32_t)part;
            offset += part;
            size += part;
            continue;
        }
        ((char *)&frames->length)[frames->length_size++] = framed.bytes[offset++];
        if (frames->length_size == LENGTH_SIZE) {
            frames->length_size = 0;
            frames->unread = frames->length;
            frames->has_ended = frames->length == 0;
        }
    }
    return size;
}

long peer_frames_receive(struct peer_frames *frames, int socket, struct span space) {
    size_t received = 0;
    /* A read may bring nothing but part of a length, so this goes round at most five times. */
    while (received == 0 && !frames->has_ended) {
        bool is_direct = frames->unread >= STAGING_SIZE;
        struct span target = is_direct ? (struct span){space.bytes, MIN(space.size, frames->unread)}
                                       : (struct span){staging, MIN(space.size, STAGING_SIZE)};
        long size = backend_receive(socket, target);
        if (size <= 0) {
            return size == 0 ? -ECONNRESET : size;
        }
        if (is_direct) {
            frames->unread -= (uint32_t)size;
            received = (size_t)size;
        } else {
            received = unframe(frames, (struct span){staging, (size_t)size}, space.bytes);
        }
        frames->may_have_more = (size_t)size == target.size || frames->has_ended;
    }
    return (long)received;
}

/* Linux writes a Unix stream in pieces of some kilobytes, so it never splits the length. */
static long start_frame(struct peer_frames *frames, int socket, struct span data) {
    uint32_t length = (uint32_t)data.size;
    size_t first = MIN(data.size, STAGING_SIZE - LENGTH_SIZE);
    memcpy(mempcpy(staging, &length, LENGTH_SIZE), data.bytes, first);
    long size = backend_send(socket, (struct span){staging, LENGTH_SIZE + first});
    if (size < LENGTH_SIZE) {
        return size < 0 ? size : -EPROTO;
    }
    frames->unsent = length - (uint32_t)(size - LENGTH_SIZE);
    return size - LENGTH_SIZE;
}

long peer_frames_send(struct peer_frames *frames, int socket, struct span data) {
    if (frames->unsent == 0) {
        return start_frame(frames, socket, data);
    }
    long size = backend_send(socket, (struct span){data.bytes, MIN(data.size, frames->unsent)});
    if (size > 0) {
        frames->unsent -= (uint32_t)size;
    }
    return size;
}

int peer_frames_end(struct peer_frames *frames, int socket) {
    if (frames->unsent > 0) {
        return -EPROTO; /* Only a hostile guest takes bytes back. */
    }
    return (int)start_frame(frames, socket, (struct span){"", 0});
}
