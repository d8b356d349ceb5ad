/*
 * Unix sockets in mounts with `sockets: true`. Only fs knows what a guest's path means, and only
 * net connects and accepts, so fs tells net through a socket pair what a channel may be given:
 * a socket of the host's by its path, or one that fs has bound for the guest as a descriptor.
 */
#pragma once

#include <stdint.h>

struct socket_offer {
    uint32_t channel;
    uint32_t bound_type; /* SOCK_STREAM or SOCK_DGRAM if a descriptor comes along, or else 0 */
    char path[108]; /* in net's root, where the n-th such mount is /n; it holds no link and no ".."
                     */
};
