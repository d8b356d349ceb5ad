/*
 * A peer socket is a Unix socket in a private directory, through which the sandboxes of a
 * composition reach each other. A client sends one request and gets one byte back: 0, after which
 * the connection is the listener's and carries lib/network/peer_frames.h, or an errno.
 * liteshield/peer_probe.py is a client too.
 */
#pragma once

#include "ipc/address.h"
#include "ipc/file_status.h"

enum {
    PEER_SOCKET_VERSION = 2,
    WORKLOAD_NAME_SIZE = 64,
};

enum peer_target {
    PEER_TO_PORT,    /* whichever listener has the port, for a client on the loopback */
    PEER_TO_ADDRESS, /* exactly what a connect inside would reach */
    PEER_TO_UNIX,
    PEER_FROM_WORKLOAD, /* as PEER_TO_PORT, with the client's virtual address beside the port */
};

struct peer_request {
    uint8_t version;
    uint8_t target;
    struct address address;
    uint8_t name_size; /* This and the next two are those of a Unix socket. */
    char name[115];
    struct file_identity file;
};

_Static_assert(sizeof(struct peer_request) == 152, "other programs rely on the layout");
