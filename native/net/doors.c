/*
 * The clients at net's door: see ipc/door.h. The dialling sandbox's rules decide who may connect,
 * and the directory's mode keeps everyone else out, so the answering side admits every client.
 */
#include "net/net.h"

#include "lib/service/events.h"

#include <errno.h>

enum {
    ACCEPTS_PER_TURN = 64,
    RETRY_MILLIS = 100, /* when descriptors or memory have run out */
};

static int listener = -1;
static bool has_clients;

void door_setup(int socket) {
    listener = socket;
    if (listener >= 0) {
        events_must_watch(listener, EPOLLIN | EPOLLET,
                          (struct event_tag){.source = NET_EVENT_DOOR_CLIENT});
    }
}

void door_close(void) {
    if (listener >= 0) {
        backend_close(listener);
    }
}

void door_handle_client(void) {
    has_clients = true;
}

int door_serve(void) {
    for (int turn = 0; has_clients && turn < ACCEPTS_PER_TURN; turn++) {
        int error = connection_accept_at_door(listener);
        if (error == -EAGAIN) {
            has_clients = false;
        } else if (error && error != -ECONNABORTED) {
            return RETRY_MILLIS;
        }
    }
    return has_clients ? 0 : -1;
}

int door_take_request(int connection, struct knock *knock) {
    struct door_request *request = &knock->request;
    long size = backend_receive(connection, (struct span){(char *)request, sizeof *request});
    if (size < 0) {
        return (int)size;
    }
    if (size != sizeof *request || request->version != DOOR_VERSION) {
        return -EPROTO;
    }
    struct packet packet = {.kind = PACKET_KNOCK, .size = sizeof *knock};
    return packet_send_to_guest(&packet, knock) ? 0 : -ENOBUFS;
}
