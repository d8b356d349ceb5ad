/*
 * The host's Unix sockets, in mounts with `sockets: true`. Only fs knows what a guest's path means,
 * and only net can connect, so fs tells net through a pipe which socket a channel may be given.
 */
#pragma once

#include <stdint.h>

struct socket_offer {
    uint32_t channel;
    char path[108]; /* in net's root, where the n-th such mount is /n; it holds no link and no ".."
                     */
};
