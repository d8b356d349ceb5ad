#include "net/host_sockets.h"

#include "lib/confine/descriptors.h"
#include "lib/network/backend.h"
#include "lib/network/local_sockets.h"
#include "lib/service/service.h"
#include "lib/service/socket_offers.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    GUEST_CHANNELS = FIRST_NET_ENDPOINT / 2,
    OFFERS_PER_TURN = 4096, /* more than the socket pair holds */
};

static struct socket_offer offers[GUEST_CHANNELS];
static struct offered_socket bound[GUEST_CHANNELS];
static int offers_fd = -1;
static bool takes_descriptors;

void host_sockets_setup(int fd) {
    offers_fd = fd;
    takes_descriptors = plan_binds_host_sockets(plan);
    if (fd >= 0) {
        events_must_watch(fd, EPOLLIN | EPOLLET, (struct event_tag){.source = NET_EVENT_OFFER});
    }
}

/* A socket that the guest bound and never used is closed when its channel gets another. */
static void keep_bound(const struct socket_offer *offer, int fd) {
    struct offered_socket *kept = &bound[offer->channel % GUEST_CHANNELS];
    if (kept->type) {
        close(kept->fd);
    }
    *kept = (struct offered_socket){fd, fd < 0 ? 0 : (int)offer->bound_type};
}

static bool take_offer(void) {
    struct socket_offer offer;
    int fd = -1;
    long size = takes_descriptors ? receive_with_descriptor(offers_fd, &offer, sizeof offer, &fd)
                                  : read(offers_fd, &offer, sizeof offer);
    if (size != sizeof offer) {
        return false;
    }
    if (offer.bound_type) {
        keep_bound(&offer, fd);
    } else {
        offer.path[sizeof offer.path - 1] = '\0';
        offers[offer.channel % GUEST_CHANNELS] = offer;
    }
    return true;
}

void host_sockets_take_offers(void) {
    for (int turn = 0; turn < OFFERS_PER_TURN && take_offer(); turn++) {
    }
}

int host_socket_dial(uint32_t index) {
    host_sockets_take_offers();
    struct socket_offer offer = offers[index % GUEST_CHANNELS];
    offers[index % GUEST_CHANNELS].path[0] = '\0';
    return offer.path[0] == '/' ? backend_connect_local(offer.path, index) : -ECONNREFUSED;
}

int host_socket_send(uint32_t index, const struct span *datagram) {
    host_sockets_take_offers();
    const char *path = offers[index % GUEST_CHANNELS].path;
    if (path[0] != '/') {
        return -ECONNREFUSED;
    }
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    if (fd < 0 || local_socket_connect(fd, path) < 0) {
        return errno == ENOENT ? -ECONNREFUSED : -errno;
    }
    return datagram && write(fd, datagram->bytes, datagram->size) < 0 ? -errno : 0;
}

struct offered_socket host_socket_take_bound(uint32_t index) {
    host_sockets_take_offers();
    struct offered_socket taken = bound[index % GUEST_CHANNELS];
    bound[index % GUEST_CHANNELS].type = 0;
    return taken;
}
