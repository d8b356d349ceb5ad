#include "net/switch.h"

#include "ipc/switching.h"
#include "lib/network/backend.h"
#include "lib/network/kernel_socket.h"
#include "lib/service/events.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    DISCARD_PORT = 9
};

static int queue_fd = -1;

void switch_setup(int queue) {
    queue_fd = queue;
}

bool switch_is_on(void) {
    return queue_fd >= 0;
}

static int watch(int socket, uint32_t events, uint32_t index) {
    struct event_tag tag = {NET_EVENT_CONNECTION, index};
    int error = events_control(EPOLL_CTL_ADD, socket, events, tag);
    return error == -EEXIST ? events_control(EPOLL_CTL_MOD, socket, events, tag) : error;
}

/* A peer on this host has answered by the time that the first call returns. */
int switch_connect(int socket, const struct address *peer, uint32_t index) {
    int result = backend_connect(socket, peer);
    result = result == -EINPROGRESS ? backend_connect(socket, peer) : result;
    int error = result == -EINPROGRESS ? watch(socket, EPOLLOUT | EPOLLONESHOT, index) : 0;
    return error ? error : result;
}

void switch_hand_in(int socket, uint32_t endpoint, uint32_t generation) {
    struct socket_message message;
    socket_message_prepare(&message);
    message.label = (struct socket_label){endpoint, generation << CHANNEL_GENERATION_SHIFT >>
                                                        CHANNEL_GENERATION_SHIFT};
    const struct cmsghdr rights = {
        .cmsg_len = CMSG_LEN(sizeof socket), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(message.rights, &rights, sizeof rights);
    message.fd = socket;
    sendmsg(queue_fd, &message.header, 0);
}

void switch_watch_edges(int socket, uint32_t index) {
    watch(socket, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, index);
}

void switch_ignore_edges(int socket) {
    events_control(EPOLL_CTL_DEL, socket, 0, (struct event_tag){0});
}

void switch_finish(int socket) {
    shutdown(socket, SHUT_RDWR);
}

/*
 * A copy that the guest keeps of an outgoing connection would be out of reach of later rules, so
 * that one is dissolved at once. Without a way out net cannot connect, and leaves it to the close.
 */
void switch_reset(int socket, bool is_outgoing) {
    if (is_outgoing) {
        if (socket_disconnect(socket) == 0) {
            return;
        }
        switch_finish(socket);
    }
    socket_reset_on_close(socket, true);
}

/*
 * The shutdown stops only sending. Dissolving the connection would be worse, as the guest's next
 * attempt to send would bind the socket, open to everyone. So it listens to the host's discard
 * port.
 */
void switch_silence_datagrams(int socket, const struct address *peer) {
    struct address nobody = address_at_port(address_wildcard(address_is_v4(peer)), DISCARD_PORT);
    switch_finish(socket);
    backend_connect(socket, &nobody);
}
