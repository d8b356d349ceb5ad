/* How net hands a host socket in under `mode: switch`: one message on the guest's socket queue. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

struct socket_label {
    uint32_t endpoint;
    uint32_t generation; /* as far as a channel's state has room for it */
};

struct socket_message {
    struct msghdr header;
    struct iovec part;
    struct socket_label label;
    _Alignas(struct cmsghdr) char rights[sizeof(struct cmsghdr)];
    int fd;
};

_Static_assert(offsetof(struct socket_message, fd) ==
                   offsetof(struct socket_message, rights) + CMSG_LEN(0),
               "the descriptor is the control message's data");

static inline void socket_message_prepare(struct socket_message *message) {
    *message = (struct socket_message){
        .header = {.msg_iov = &message->part,
                   .msg_iovlen = 1,
                   .msg_control = message->rights,
                   .msg_controllen = CMSG_LEN(sizeof message->fd)},
        .part = {&message->label, sizeof message->label},
    };
}
