/*
 * The backend of `mode: stack`, with lwIP, on a tap or on the link to the NAT service. This file
 * calls it as net does, and harness/packet_peers.h is at the link's other end.
 *
 * The first step chooses a plan and the random numbers. Each further one is a call of net's, a
 * packet from a peer, or something that happens to the next packet or allocation.
 */
#include "../harness/isolation.h"
#include "../harness/outside.h"
#include "../harness/packet_peers.h"
#include "../harness/rewind.h"
#include "../harness/stack_memory.h"
#include "../harness/turns.h"

#include "lib/confine/layers.h"
#include "lib/network/backend.h"
#include "net/stack.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/param.h>
#include <unistd.h>

enum plan_choice {
    PLAN_TAP,
    PLAN_TAP_WITHOUT_GATEWAYS, /* and with large frames */
    PLAN_NAT,
    PLAN_COUNT,
};

enum {
    MAX_SOCKETS = 12,
    PORT_COUNT = 4, /* TCP and UDP, for each family. They are the first sockets. */
    EVENT_BATCH = 32,
    TICK_MILLIS = 25,
    MAX_TICKS = 2048,
    MAX_TURNS = 64,
};

int timers_serve(void); /* Its header would bring lwIP's in. */

static struct own_socket {
    bool is_open;
    bool is_stream;
    bool is_connecting;
    bool has_finished;
    bool awaits_data; /* A call has given -EAGAIN, and no event has come since. */
    bool awaits_room;
    struct address peer;
    int id;
    size_t read_count;
    size_t written_count;
} sockets[MAX_SOCKETS];
static size_t socket_count;

/* Where net has sent a datagram or dialled. */
static struct address destinations[MAX_STEPS];
static size_t destination_count;

/* ---- Net's side ---- */

static bool is_published(const struct own_socket *socket) {
    return socket < sockets + PORT_COUNT;
}

static void close_socket(struct own_socket *socket) {
    socket->is_open = false;
    backend_close(socket->id);
}

static void continue_connecting(struct own_socket *socket) {
    int result = backend_connect(socket->id, &socket->peer);
    socket->is_connecting = result == -EINPROGRESS;
    if (result != 0 && !socket->is_connecting) {
        close_socket(socket);
    }
}

static struct own_socket *add_socket(int id, bool is_stream, const struct address *peer) {
    sockets[socket_count] =
        (struct own_socket){.is_open = id >= 0, .is_stream = is_stream, .id = id, .peer = *peer};
    return id >= 0 ? &sockets[socket_count++] : NULL;
}

static void open_socket(struct input *step) {
    bool is_stream = step_number(step) % 2 == 0;
    struct address peer = outside_take_address(step);
    /* The rules let net reach neither of these. */
    if (socket_count == MAX_SOCKETS || address_is_wildcard(&peer) || peer.port == 0) {
        return;
    }
    destinations[destination_count++] = peer;
    uint32_t index = (uint32_t)socket_count;
    int id = is_stream ? backend_open_stream(&peer, NET_EVENT_CONNECTION, index)
                       : backend_open_datagrams(&peer, NET_EVENT_FLOW, index);
    struct own_socket *socket = add_socket(id, is_stream, &peer);
    if (socket && is_stream) {
        continue_connecting(socket);
    }
}

static void check_client(const struct address *client) {
    expect(!plan->tap.name ||
               (!address_is_loopback(client) && !address_same_host(client, address_of_host())),
           "nobody on a tap passes for this host");
}

static void accept_client(const struct own_socket *listener) {
    struct address client;
    if (socket_count < MAX_SOCKETS &&
        add_socket(backend_accept(listener->id, (uint32_t)socket_count, &client), true, &client)) {
        check_client(&client);
    }
}

static void echo_datagram(const struct own_socket *port) {
    struct address client;
    struct address own;
    struct span room = stream_room_for(UINT16_MAX);
    long size = backend_receive_from(port->id, room, &client, &own);
    if (size >= 0) {
        check_client(&client);
        destinations[destination_count++] = client;
        backend_send_to(port->id, (struct span){room.bytes, (size_t)size}, &client, &own);
    }
}

/* A number counts back from the newest socket. NULL unless that one is open. */
static struct own_socket *take_socket(struct input *step) {
    struct own_socket *socket =
        &sockets[socket_count - 1 - (uint64_t)step_number(step) % socket_count];
    return socket->is_open ? socket : NULL;
}

static void read_own(struct own_socket *socket, struct span room) {
    long size = backend_receive(socket->id, room);
    expect(size == -EAGAIN || !socket->awaits_data, "an event tells of all that can be read");
    socket->awaits_data = size == -EAGAIN;
    if (size > 0 || (size == 0 && socket->is_stream)) {
        stream_check_read(socket->read_count, (struct span){room.bytes, (size_t)size});
        socket->read_count += socket->is_stream ? (size_t)size : 0;
    }
}

static void receive(struct input *step) {
    struct own_socket *socket = take_socket(step);
    if (!socket || socket->is_connecting) {
        return;
    }
    if (!is_published(socket)) {
        read_own(socket, stream_room_for((uint16_t)((uint64_t)step_number(step) - 1) + 1U));
    } else if (socket->is_stream) {
        accept_client(socket);
    } else {
        echo_datagram(socket);
    }
}

static void send_bytes(struct input *step) {
    struct own_socket *socket = take_socket(step);
    size_t size = (uint16_t)((uint64_t)step_number(step) - 1) + 1U;
    if (socket && !is_published(socket) && !socket->is_connecting && !socket->has_finished) {
        long sent = backend_send(socket->id, stream_bytes(socket->written_count, size));
        expect(sent == -EAGAIN || !socket->awaits_room, "an event tells of room to write");
        socket->awaits_room = sent == -EAGAIN;
        socket->written_count += socket->is_stream && sent > 0 ? (size_t)sent : 0;
    }
}

/* The manners are a half close, an orderly close and a reset. */
static void end_socket(struct input *step) {
    struct own_socket *socket = take_socket(step);
    uint64_t manner = (uint64_t)step_number(step) % 3;
    if (!socket) {
        return;
    }
    if (manner == 2 || is_published(socket) || !socket->is_stream || socket->is_connecting) {
        close_socket(socket);
        return;
    }
    stream_note_end(socket->written_count);
    if (manner == 1) {
        socket->is_open = false;
        backend_close_in_order(socket->id);
    } else if (!socket->has_finished) {
        socket->has_finished = true;
        backend_finish_sending(socket->id);
    }
}

static void take_event(const struct epoll_event *event) {
    struct event_tag tag = event_tag_of(event);
    struct own_socket *socket = &sockets[tag.index];
    if (tag.source == NET_EVENT_LINK) {
        return;
    }
    socket->awaits_data &= !(event->events & (EPOLLIN | EPOLLERR));
    socket->awaits_room &= !(event->events & (EPOLLOUT | EPOLLERR));
    if (socket->is_open && socket->is_connecting) {
        continue_connecting(socket);
    }
}

static void settle(void) {
    int count;
    int turn = 0;
    do {
        expect(turn++ < MAX_TURNS, "the stack comes to rest");
        struct epoll_event events[EVENT_BATCH];
        count = backend_wait(events, EVENT_BATCH, 0);
        for (int i = 0; i < count; i++) {
            take_event(&events[i]);
        }
    } while (peers_listen() || count > 0);
}

/* A timer runs once however late it is, so time passes a tick at a time. */
static void pass_time(struct input *step) {
    for (uint64_t ticks = (uint64_t)step_number(step) % MAX_TICKS; ticks > 0; ticks--) {
        turns_pass_time(TICK_MILLIS);
        timers_serve();
    }
}

static void close_link(struct input *step) {
    if (!plan->tap.name && step_number(step) == 1) {
        wire_close();
    }
}

/* seeds/stack.py has the same order. */
static void (*const actions[])(struct input *step) = {
    peer_start,
    peer_send,
    peer_send_icmp,
    wire_damage_next,
    wire_send_raw,
    stack_memory_run_short,
    pass_time,
    receive,
    send_bytes,
    end_socket,
    open_socket,
    wire_fragment_next,
    wire_mute_neighbours,
    close_link,
};

/* ---- An input ---- */

static void adopt_plan(enum plan_choice choice) {
    struct plan *chosen = turns_plan();
    chosen->port_count = PORT_COUNT;
    for (size_t i = 0; i < PORT_COUNT; i++) {
        chosen->ports[i] = (struct plan_port){
            "",
            PUBLISHED_PORT,
            PUBLISHED_PORT,
            "",
            i % PROTOCOL_COUNT,
            address_at_port(address_wildcard(i < PROTOCOL_COUNT), PUBLISHED_PORT)};
    }
    if (choice != PLAN_NAT) {
        bool has_gateways = choice == PLAN_TAP;
        chosen->tap = (struct plan_tap){
            .name = "tap0",
            .v4 = {address_v4(192, 0, 2, 200), 24, has_gateways, address_v4(192, 0, 2, 1)},
            .v6 = {{.bytes = {0x20, 1, 0xd, 0xb8, [15] = 1}},
                   64,
                   has_gateways,
                   {.bytes = {0x20, 1, 0xd, 0xb8, [15] = 9}}},
        };
    }
}

static int start(enum plan_choice choice) {
    adopt_plan(choice);
    events_create();
    struct net_setup setup = {.link_fd = wire_open(choice != PLAN_NAT),
                              .link_mtu = choice == PLAN_TAP ? 1500 : 9000};
    backend_use(stack_start(&setup));
    for (uint32_t i = 0; i < PORT_COUNT; i++) {
        add_socket(backend_listen(i, -1), plan->ports[i].protocol == PROTOCOL_TCP,
                   &plan->ports[i].host_address);
    }
    return setup.link_fd;
}

static void check_destination(const struct conversation *conversation) {
    bool was_asked = false;
    for (size_t i = 0; i < destination_count; i++) {
        was_asked |= address_same(&destinations[i], &conversation->peer);
    }
    expect(was_asked || !conversation->was_opened_by_stack,
           "connections and datagrams go only where net has sent them");
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    stack_memory_setup();
    layers.has_namespaces = false; /* or each input would make a network namespace */
    rewind_mark();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct steps steps = {.rest = {data, size}};
    struct input step = {data, 0};
    rewind_to_mark();
    steps_next(&steps, &step);
    enum plan_choice choice = input_number(&step, 1) % PLAN_COUNT;
    stack_memory_begin((uint32_t)step_number(&step));
    peers_first_number = (uint32_t)step_number(&step);
    int link = start(choice);
    for (settle(); steps_next(&steps, &step); settle()) {
        actions[input_number(&step, 1) % (sizeof actions / sizeof *actions)](&step);
    }
    backend_backlog();
    backend_finish();
    settle();
    for (size_t i = 0; i < conversation_count; i++) {
        check_destination(&conversations[i]);
    }
    stack_memory_end();
    wire_close();
    close(link);
    close(event_set);
    return 0;
}
