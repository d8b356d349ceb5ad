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
#include "lib/confine/layers.h"
#include "lib/network/root.h"
#include "lib/service/socket_offers.h"
#include "net/connections.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum plan_choice {
    PLAN_PROXY,
    PLAN_SWITCH,
    PLAN_COMPOSED, /* with a peer socket, a peer and a mount of sockets */
    PLAN_AUDIT,
    PLAN_JOINED,
    PLAN_CONTAINER,
    PLAN_WITHOUT_NAMESPACES, /* and otherwise composed */
    PLAN_UPSTREAM,           /* with a gateway too */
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
static int gateway = -1;

/* The latest socket that fs has bound for the guest. */
static struct {
    struct sockaddr_un address;
    socklen_t size;
    int type;
} bound = {.address.sun_family = AF_UNIX, .type = SOCK_STREAM};

/* The proxy is the server at 192.0.2.9, which the rules allow at that port. */
static void add_upstream_and_gateway(struct plan *chosen) {
    static struct plan_gateway_host host = {.name = "gateway.example", .port = NAME_PORT};
    int ends[2];
    chosen->upstream = (struct plan_upstream){.name = "listed.example", .port = CIDR_PORT};
    chosen->gateway.hosts = &host;
    chosen->gateway.host_count = 1;
    need(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), "create a socket pair");
    setup.gateway_fd = ends[0];
    gateway = ends[1];
}

static void adopt_plan(enum plan_choice choice) {
    static struct plan_mount mount = {MOUNT_HOST, "/sockets", SOCKETS_SOURCE, .writable = true,
                                      .sockets = true};
    static struct plan_peer peer = {.name = "db"};
    struct plan *chosen = turns_plan();
    struct address published = address_at_port(address_loopback(true), PUBLISHED_PORT);
    bool is_composed = choice == PLAN_COMPOSED || choice == PLAN_WITHOUT_NAMESPACES;
    layers.has_namespaces = choice != PLAN_WITHOUT_NAMESPACES;
    outside_add_rules(chosen, is_composed);
    chosen->network_mode = choice == PLAN_SWITCH ? NETWORK_SWITCH : NETWORK_PROXY;
    chosen->mounts = &mount;
    chosen->audit = choice == PLAN_AUDIT;
    chosen->ports[0] =
        (struct plan_port){"", PUBLISHED_PORT, CIDR_PORT, "", PROTOCOL_TCP, published};
    chosen->ports[1] =
        (struct plan_port){"", PUBLISHED_PORT, CIDR_PORT, "", PROTOCOL_UDP, published};
    chosen->port_count = choice == PLAN_CONTAINER ? 0 : 2;
    if (is_composed) {
        peer.address = address_v4(198, 51, 100, 7);
        chosen->peer_socket =
            (struct plan_peer_socket){PEERS_SOURCE, "web", false, .shared_fd = -1};
        chosen->peers = &peer;
        chosen->peer_count = chosen->mount_count = 1;
    } else if (choice == PLAN_JOINED) {
        chosen->peer_socket = (struct plan_peer_socket){PEERS_SOURCE, "db", true, .shared_fd = -1};
    } else if (choice == PLAN_UPSTREAM) {
        add_upstream_and_gateway(chosen);
    } else if (choice == PLAN_CONTAINER) {
        int ends[2];
        need(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), "create a socket pair");
        chosen->container = (struct plan_container){.is_set = true,
                                                    .search_domains = {"corp.example", "example"},
                                                    .search_domain_count = 2,
                                                    .dots_of_a_full_name = 2,
                                                    .binder_fd = ends[0]};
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
    need(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), "create a socket pair");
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
    wish->offered_for = endpoint / 2;
    wish->request.target = (uint8_t)step_number(step);
    wish->peer = wish->request.address = outside_take_address(step);
    if (binder >= 0 && (wish->kind == DIAL_OPEN_PORT || wish->kind == DIAL_OPEN_DATAGRAMS)) {
        answer_as_binder(&wish->peer, wish->kind == DIAL_OPEN_PORT ? SOCK_STREAM : SOCK_DGRAM);
    }
    channel_reset(endpoint, 1);
    channel_mark(endpoint, 1, CHANNEL_DIALLED);
    tell_net(endpoint);
}

/* It writes the step's text, and claims as many further bytes as the number says. */
static void write_channel(struct input *step) {
    uint32_t endpoint = take_endpoint(step);
    uint32_t claimed = (uint32_t)step_number(step);
    struct span text = outside_take_text(step);
    if (text.size > 0 && ring_copy_in(peer_of(endpoint), 0, text.bytes, text.size)) {
        claimed += (uint32_t)text.size;
    }
    atomic_fetch_add(&endpoint_at(peer_of(endpoint))->written, claimed);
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

/* The kernel chooses an abstract name for it. */
static void offer_bound_socket(struct input *step) {
    struct socket_offer offer = {.channel = take_endpoint(step) / 2};
    bound.type = step_number(step) % 2 ? SOCK_DGRAM : SOCK_STREAM;
    bound.address = (struct sockaddr_un){.sun_family = AF_UNIX};
    bound.size = sizeof bound.address;
    offer.bound_type = (uint32_t)bound.type;
    AUTO_CLOSE int fd = socket(AF_UNIX, bound.type | SOCK_NONBLOCK, 0);
    need(bind(fd, (struct sockaddr *)&bound.address, sizeof(sa_family_t)), "bind a socket");
    need(getsockname(fd, (struct sockaddr *)&bound.address, &bound.size), "name a socket");
    need(send_with_descriptor(offers, &offer, sizeof offer, fd), "offer a socket");
}

static void connect_to_bound_socket(struct input *step) {
    (void)step;
    outside_add_client((struct sockaddr *)&bound.address, bound.size, bound.type);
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
    dial,           write_channel,      read_channel,
    change_state,   ask_for_socket,     send_packet,
    use_port,       offer_socket,       scribble,
    connect_client, outside_send,       outside_receive,
    outside_end,    outside_answer,     pass_time,
    drop_rules,     offer_bound_socket, connect_to_bound_socket,
};

static void take_step(struct input *step) {
    actions[input_number(step, 1) % (sizeof actions / sizeof *actions)](step);
    eventfd_write(setup.wake_fd, 1);
}

static void check(void) {
    outside_accept(!plan->audit);
    for (int fd; gateway >= 0 && receive_with_descriptor(gateway, &(char){0}, 1, &fd) > 0;) {
        outside_add_peer(fd);
    }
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
