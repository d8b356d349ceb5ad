/*
 * A door is a Unix socket in a private directory, through which the sandboxes of a composition
 * reach each other. A client sends one request and gets one byte back: 0, after which the
 * connection is the listener's and carries lib/network/door_frames.h, or an errno.
 * liteshield/doors.py is a client too.
 */
#pragma once

#include "ipc/address.h"
#include "ipc/file_status.h"

enum {
    DOOR_VERSION = 2,
    DOOR_NAME_SIZE = 64,
};

enum door_target {
    DOOR_TO_PORT,    /* whichever listener has the port, for a client on the loopback */
    DOOR_TO_ADDRESS, /* exactly what a connect inside would reach */
    DOOR_TO_UNIX,
    DOOR_FROM_PEER, /* as DOOR_TO_PORT, for the workload whose stand-in address goes with the port
                     */
};

struct door_request {
    uint8_t version;
    uint8_t target;
    struct address address;
    uint8_t name_size; /* This and the next two are those of a Unix socket. */
    char name[115];
    struct file_identity file;
};

_Static_assert(sizeof(struct door_request) == 152, "other programs rely on the layout");
