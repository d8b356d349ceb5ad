/*
 * Both sides of a door: see ipc/door.h. The dialling sandbox's rules decide who may connect, and
 * the directory's mode keeps everyone else out, so the answering side admits every client.
 */
#include "net/net.h"

#include "lib/network/root.h"
#include "lib/service/events.h"

#include <errno.h>
#include <stdio.h>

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
    return wire_send_to_guest(&packet, knock) ? 0 : -ENOBUFS;
}

void door_answer(int connection, int error) {
    char answer = (char)-error;
    backend_send(connection, (struct span){&answer, 1}); /* The buffer is empty, so it fits. */
}

static int dial(const char *name, struct door_request request, uint32_t index) {
    char path[sizeof DOORS_DIRECTORY + DOOR_NAME_SIZE];
    (void)snprintf(path, sizeof path, "%s/%s", doors_directory, name);
    int connection = backend_connect_local(path, index);
    if (connection < 0) {
        /* The other sandbox is yet to start, or has more clients than it can queue. */
        return connection == -ENOENT || connection == -EAGAIN ? -ECONNREFUSED : connection;
    }
    request.version = DOOR_VERSION;
    if (backend_send(connection, (struct span){(char *)&request, sizeof request}) < 0) {
        backend_close(connection);
        return -ECONNREFUSED;
    }
    return connection;
}

int door_dial_peer(const struct plan_peer *peer, uint16_t port, uint32_t index) {
    const struct plan_peer *own = egress_peer_named(plan->door.name);
    if (!own) {
        return -ECONNREFUSED;
    }
    struct door_request request = {.target = DOOR_FROM_PEER,
                                   .address = address_at_port(own->address, port)};
    return dial(peer->name, request, index);
}

int door_dial_joined(struct door_request request, uint32_t index) {
    bool stays_local = request.target == DOOR_TO_ADDRESS || request.target == DOOR_TO_UNIX;
    return stays_local ? dial(plan->door.name, request, index) : -ECONNREFUSED;
}

int door_take_answer(int connection) {
    uint8_t answer;
    long size = backend_receive(connection, (struct span){(char *)&answer, 1});
    if (size == -EAGAIN) {
        return -EINPROGRESS;
    }
    return size == 1 && answer == 0 ? 0 : -ECONNREFUSED;
}
