/*
 * Outgoing UDP. Each pair of a guest's port and a destination has a connected socket of its own on
 * the host, so the kernel lets nobody else answer. When there are too many, the idlest gives way.
 */
#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/egress.h"

#include <errno.h>

enum {
    MAX_FLOWS = 1024
};

static struct flow {
    uint16_t port;         /* the guest's; 0 if the flow is free */
    struct address remote; /* as the guest knows it */
    int socket;
    uint64_t last_use;
} flows[MAX_FLOWS];

static size_t extent;
static uint64_t uses;

static void close_flow(struct flow *flow) {
    if (flow->port) {
        backend_close(flow->socket);
    }
    *flow = (struct flow){0};
}

static struct flow *find_flow(uint16_t port, const struct address *remote) {
    for (struct flow *flow = flows; flow < flows + extent; flow++) {
        if (flow->port == port && address_same(&flow->remote, remote)) {
            return flow;
        }
    }
    return NULL;
}

static struct flow *vacate_flow(void) {
    struct flow *idlest = flows;
    for (struct flow *flow = flows; flow < flows + extent; flow++) {
        idlest = flow->last_use < idlest->last_use ? flow : idlest;
    }
    if (extent == 0 || (idlest->port && extent < MAX_FLOWS)) {
        return &flows[extent++];
    }
    close_flow(idlest);
    return idlest;
}

int flow_open(const struct request_header *guest, uint16_t port, const struct address *remote) {
    struct flow *flow = port ? find_flow(port, remote) : NULL;
    if (flow) {
        return (int)(flow - flows);
    }
    struct address peer = *remote;
    if (!port || !egress_route(guest, &peer, PROTOCOL_UDP)) {
        return -ENETUNREACH;
    }
    flow = vacate_flow();
    int socket = backend_open_datagrams(&peer, NET_EVENT_FLOW, (uint32_t)(flow - flows));
    if (socket < 0) {
        return socket;
    }
    *flow = (struct flow){port, *remote, socket, ++uses};
    return (int)(flow - flows);
}

static void pass_on_error(uint16_t port, const struct address *remote, long error) {
    if (error != -EAGAIN && error != -ENOBUFS) {
        struct packet packet = {
            .kind = PACKET_ERROR, .error = (int32_t)-error, .port = port, .remote = *remote};
        packet_send_to_guest(&packet, "");
    }
}

void flow_send(const struct packet *guest, struct span payload) {
    long result = flow_open(&guest->caller, guest->port, &guest->remote);
    if (result >= 0) {
        flows[result].last_use = ++uses;
        result = backend_send(flows[result].socket, payload);
    }
    if (result < 0) {
        pass_on_error(guest->port, &guest->remote, result);
    }
}

void flow_handle_reply(uint32_t index) {
    struct flow *flow = &flows[index % MAX_FLOWS];
    for (int turn = 0; flow->port && turn < DATAGRAMS_PER_TURN; turn++) {
        long size = backend_receive(flow->socket, datagram_buffer());
        if (size < 0) {
            pass_on_error(flow->port, &flow->remote, size);
            return;
        }
        struct packet packet = {.kind = PACKET_DATAGRAM,
                                .size = (uint32_t)size,
                                .port = flow->port,
                                .remote = flow->remote};
        flow->last_use = ++uses;
        packet_send_to_guest(&packet, datagram_buffer().bytes);
    }
}

void flows_close(uint16_t port) {
    for (struct flow *flow = flows; flow < flows + extent; flow++) {
        if (!port || flow->port == port) {
            close_flow(flow);
        }
    }
}

void flows_revise(void) {
    for (struct flow *flow = flows; flow < flows + extent; flow++) {
        if (flow->port && !egress_permits(&flow->remote, PROTOCOL_UDP)) {
            close_flow(flow);
        }
    }
}
