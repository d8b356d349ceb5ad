#include "lib/network/gateway_link.h"

#include "lib/confine/descriptors.h"
#include "lib/network/backend.h"
#include "lib/network/peer_sockets.h"
#include "lib/service/service.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

static int own_link = -1;

void gateway_link_setup(int link) {
    own_link = link;
}

int gateway_link_dial(struct relay *relay, const struct plan_gateway_host *host) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0) {
        return -errno;
    }
    bool is_sent = send_with_descriptor(own_link, "", 1, ends[1]) == 1;
    close(ends[1]);
    if (!is_sent) {
        close(ends[0]);
        return -ECONNREFUSED; /* The gateway has ended, or has more clients than it can queue. */
    }
    uint16_t port = (uint16_t)(FIRST_GATEWAY_PORT + (host - plan->gateway.hosts));
    struct peer_request request = {.target = PEER_TO_PORT,
                                   .address = address_at_port(address_loopback(true), port)};
    int connection = backend_adopt_local(ends[0], relay->index);
    return connection < 0 ? connection : peer_socket_send_request(relay, connection, request);
}

int gateway_link_accept(int link, uint32_t index) {
    int fd;
    long size = receive_with_descriptor(link, &(char){0}, 1, &fd);
    if (size <= 0) {
        return size == 0 ? -EAGAIN : -errno; /* After the link's end, no client comes any more. */
    }
    return fd < 0 ? -ECONNABORTED : backend_adopt_local(fd, index);
}
