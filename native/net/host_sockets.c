#include "net/host_sockets.h"

#include "lib/network/backend.h"
#include "lib/service/socket_offers.h"

#include <errno.h>
#include <unistd.h>

enum {
    GUEST_CHANNELS = FIRST_NET_ENDPOINT / 2,
    OFFERS_PER_TURN = 1024, /* more than the pipe holds */
};

static struct socket_offer offers[GUEST_CHANNELS];
static int offers_fd = -1;

void host_sockets_setup(int fd) {
    offers_fd = fd;
}

int host_socket_dial(uint32_t index) {
    struct socket_offer offer;
    for (int turn = 0;
         turn < OFFERS_PER_TURN && read(offers_fd, &offer, sizeof offer) == sizeof offer; turn++) {
        offers[offer.channel % GUEST_CHANNELS] = offer;
    }
    offer = offers[index % GUEST_CHANNELS];
    offers[index % GUEST_CHANNELS].path[0] = '\0';
    offer.path[sizeof offer.path - 1] = '\0';
    return offer.path[0] == '/' ? backend_connect_local(offer.path, index) : -ECONNREFUSED;
}
