/*
 * The net service, set up as the launcher does it, between a guest and harness/outside.h.
 *
 * The first step chooses a plan. Each further one is something that the guest does to a channel,
 * the packet channel or a table that net reads, or something that a peer outside does.
 */
#include "../harness/isolation.h"
#include "../harness/outside.h"
#include "../harness/turns.h"
#include "../harness/whole_memory.h"

#include "ipc/packet_channel.h"
#include "launcher/network.h"
#include "lib/confine/descriptors.h"
#include "lib/network/root.h"
#include "lib/service/socket_offers.h"
#include "net/connections.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum plan_choice {
    PLAN_PROXY,
    PLAN_SWITCH,
    PLAN_COMPOSED, /* with a peer socket, a peer and a mount of sockets */
    PLAN_AUDIT,
    PLAN_JOINED,
    PLAN_CONTAINER,
    PLAN_COUNT,
};

static const struct table tables[] = {
    TABLE(endpoints),         TABLE(dials),    TABLE(published),      FIELD(net),
    FIELD(switching),         TABLE(watchers), FIELD(watcher_extent), TABLE(buckets),
    TABLE_UP_TO(rings, 4096),
};

static struct net_setup setup;
static int alive;
static int offers;
static int binder = -1;

static void adopt_plan(enum plan_choice choice) {
    static struct plan_mount mount = {MOUNT_HOST, "/sockets", SOCKETS_SOURCE, .sockets = true};
    static struct plan_peer peer = {.name = "db"};
    struct plan *chosen = turns_plan();
    struct address published = address_at_port(address_loopback(true), PUBLISHED_PORT);
    outside_add_rules(chosen, choice == PLAN_COMPOSED);
    chosen->network_mode = choice == PLAN_SWITCH ? NETWORK_SWITCH : NETWORK_PROXY;
    chosen->mounts = &mount;
    chosen->audit = choice == PLAN_AUDIT;
    chosen->ports[0] =
        (struct plan_port){"", PUBLISHED_PORT, CIDR_PORT, "", PROTOCOL_TCP, published};
    chosen->ports[1] =
        (struct plan_port){"", PUBLISHED_PORT, CIDR_PORT, "", PROTOCOL_UDP, published};
    chosen->port_count = choice == PLAN_CONTAINER ? 0 : 2;
    if (choice == PLAN_COMPOSED) {
        peer.address = address_v4(198, 51, 100, 7);
        chosen->peer_socket =
            (struct plan_peer_socket){PEERS_SOURCE, "web", false, .shared_fd = -1};
        chosen->peers = &peer;
        chosen->peer_count = chosen->mount_count = 1;
    } else if (choice == PLAN_JOINED) {
        chosen->peer_socket = (struct plan_peer_socket){PEERS_SOURCE, "db", true, .shared_fd = -1};
    } else if (choice == PLAN_CONTAINER) {
        int ends[2];
        need(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), "create a socket pair");
        chosen->container = (struct plan_container){.is_set = true, .binder_fd = ends[0]};
        binder = ends[1];
    }
}

static void start(uint8_t choice) {
    int ends[2];
    child_report_on_standard_error();
    adopt_plan(choice % PLAN_COUNT);
    outside_listen();
    network_open(&setup);
    need(pipe(ends), "create a pipe");
    setup.alive_fd = ends[0];
    alive = ends[1];
    need(pipe2(ends, O_NONBLOCK), "create a pipe");
    setup.offers_fd = ends[0];
    offers = ends[1];
    net_main(&setup);
}

/* Numbers 0 to 7 are the guest's first channels, and 8 to 15 are net's. */
static uint32_t take_endpoint(struct input *step) {
    uint64_t number = (uint64_t)step_number(step);
    return (uint32_t)(number < 8    ? FIRST_FREE_ENDPOINT + 2 * number
                      : number < 16 ? FIRST_NET_ENDPOINT + 2 * (number - 8)
                                    : number);
}

static void tell_net(uint32_t endpoint) {
    bitset_add(&shared->watchers[WATCHER_NET].ready, peer_of(endpoint));
}

/* Net waits for the binder, so its answer is sent ahead. Any unread one is taken back. */
static void answer_as_binder(const struct address *address, int type) {
    char unread;
    while (read(plan->container.binder_fd, &unread, 1) > 0 || read(binder, &unread, 1) > 0) {
    }
    int fd = address->port ? outside_bind(address, type) : -EINVAL;
    if (fd < 0) {
        need(write(binder, &(char){(char)-fd}, 1), "refuse a port");
        return;
    }
    send_descriptor(binder, fd);
    close(fd);
}

static void dial(struct input *step) {
    uint32_t endpoint = take_endpoint(step);
    struct dial *wish = &shared->dials[endpoint / 2 % (FIRST_NET_ENDPOINT / 2)];
    wish->kind = (uint8_t)step_number(step);
    wish->port = (uint16_t)step_number(step);
    wish->request.target = (uint8_t)step_number(step);
    wish->peer = wish->request.address = outside_take_address(step);
    if (binder >= 0 && (wish->kind == DIAL_OPEN_PORT || wish->kind == DIAL_OPEN_DATAGRAMS)) {
        answer_as_binder(&wish->peer, wish->kind == DIAL_OPEN_PORT ? SOCK_STREAM : SOCK_DGRAM);
    }
    channel_reset(endpoint, 1);
    channel_mark(endpoint, 1, CHANNEL_DIALLED);
    tell_net(endpoint);
}

static void write_channel(struct input *step) {
    uint32_t endpoint = take_endpoint(step);
    atomic_fetch_add(&endpoint_at(peer_of(endpoint))->written, (uint32_t)step_number(step));
    tell_net(endpoint);
}

static void read_channel(struct input *step) {
    uint32_t endpoint = take_endpoint(step);
    atomic_fetch_add(&endpoint_at(endpoint)->consumed, (uint32_t)step_number(step));
    tell_net(endpoint);
}

static void change_state(struct input *step) {
    uint32_t endpoint = take_endpoint(step);
    atomic_fetch_xor(channel_state(endpoint), (uint32_t)step_number(step));
    tell_net(endpoint);
}

static void ask_for_socket(struct input *step) {
    atomic_store(&shared->switching.wanted, take_endpoint(step));
}

static void send_packet(struct input *step) {
    struct packet packet = {.kind = (uint32_t)step_number(step)};
    packet.port = (uint16_t)step_number(step);
    packet.remote = outside_take_address(step);
    struct sockaddr_in client = {0};
    if (packet.remote.port == PUBLISHED_PORT && /* It stands for the port of the first client. */
        getsockname(outside_peer(0), (struct sockaddr *)&client, &(socklen_t){sizeof client}) ==
            0) {
        packet.remote.port = ntohs(client.sin_port);
    }
    struct span text = outside_take_text(step);
    packet.size = (uint32_t)text.size;
    if (ring_copy_in(PACKETS_NET_ENDPOINT, 0, &packet, sizeof packet) &&
        ring_copy_in(PACKETS_NET_ENDPOINT, sizeof packet, text.bytes, packet.size)) {
        atomic_fetch_add(&endpoint_at(PACKETS_NET_ENDPOINT)->written, sizeof packet + packet.size);
    }
}

static void use_port(struct input *step) {
    struct published_port *port = &shared->published[(uint64_t)step_number(step) % MAX_PUBLISHED];
    atomic_store(&port->listener, (uint32_t)step_number(step));
    atomic_fetch_add(&port->taken, (uint32_t)step_number(step));
    atomic_store(&port->released_port, step_number(step) ? port->port : 0);
}

static void offer_socket(struct input *step) {
    struct socket_offer offer = {.channel = take_endpoint(step) / 2};
    step_text(step, outside_words, offer.path, sizeof offer.path);
    need(write(offers, &offer, sizeof offer), "offer a socket");
}

static void scribble(struct input *step) {
    step_scribble(step, tables, sizeof tables / sizeof *tables);
}

static void connect_client(struct input *step) {
    outside_connect(step, PEERS_DIRECTORY "/web");
}

static void pass_time(struct input *step) {
    turns_pass_time((uint32_t)step_number(step));
}

/* What a live update does once it has read its plan. */
static void drop_rules(struct input *step) {
    ((struct plan *)plan)->rule_count = (uint64_t)step_number(step) % (plan->rule_count + 1);
    connections_revise();
}

/* seeds/net.py has the same order. */
static void (*const actions[])(struct input *step) = {
    dial,        write_channel,  read_channel, change_state,   ask_for_socket, send_packet,
    use_port,    offer_socket,   scribble,     connect_client, outside_send,   outside_receive,
    outside_end, outside_answer, pass_time,    drop_rules,
};

static void take_step(struct input *step) {
    actions[input_number(step, 1) % (sizeof actions / sizeof *actions)](step);
    eventfd_write(setup.wake_fd, 1);
}

static void check(void) {
    outside_accept(!plan->audit);
}

static void end_workload(void) {
    close(alive);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    outside_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct player player = {start, take_step, check, end_workload};
    expect(turns_play(&player, 0, data, size) == 0, "net ends without failing");
    return 0;
}
