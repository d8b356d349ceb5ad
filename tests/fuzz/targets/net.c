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

enum {
    PUBLISHED_PORT = 8080,
    LONGEST_TEXT = 64 * 1024,
};

#define TIMES_16(text)                                                                             \
    text text text text text text text text text text text text text text text text

static const char *const words[] = {"/0/socket", "example", TIMES_16(TIMES_16("0123456789abcdef")),
                                    NULL};

static const struct table tables[] = {
    TABLE(endpoints),         TABLE(dials),    TABLE(published),      FIELD(net),
    FIELD(switching),         TABLE(watchers), FIELD(watcher_extent), TABLE(buckets),
    TABLE_UP_TO(rings, 4096),
};

static struct net_setup setup;
static char text[LONGEST_TEXT];
static int alive;
static int offers;
static int binder = -1;

/* The last is the step's own. */
static struct address take_address(struct input *step) {
    static const uint16_t ports[] = {NAME_SERVER_PORT, CIDR_PORT,      FORBIDDEN_PORT,    NAME_PORT,
                                     HOST_PORT,        PUBLISHED_PORT, PUBLISHED_PORT + 1};
    struct address known[] = {
        address_v4(192, 0, 2, 1),
        address_v4(192, 0, 2, 9),
        address_v4(192, 0, 2, 200),
        address_v4(198, 51, 100, 7),
        address_of_host(),
        address_loopback(true),
        address_wildcard(true),
        address_loopback(false),
        {.bytes = {0x20, 1, 0xd, 0xb8, [15] = 1}},
        address_wildcard(true),
    };
    size_t count = sizeof known / sizeof *known;
    size_t index = (uint64_t)step_number(step) % count;
    uint64_t port = (uint64_t)step_number(step);
    struct input own = input_part(step, index == count - 1 ? sizeof known->bytes : 0);
    memcpy(known[index].bytes, own.next, own.left);
    return address_at_port(known[index],
                           port < sizeof ports / sizeof *ports ? ports[port] : (uint16_t)port);
}

static void add_rules(struct plan *chosen, bool has_peer) {
    static struct plan_rule rules[7];
    struct address half = address_v4(192, 0, 2, 0);
    struct address v6 = {.bytes = {0x20, 1, 0xd, 0xb8}};
    struct plan_rule *next = chosen->rules = rules;
    *next++ = (struct plan_rule){
        RULE_CIDR, "", 96 + 25, CIDR_PORT, CIDR_PORT, .protocol = PROTOCOL_TCP, .network = half};
    *next++ = (struct plan_rule){RULE_CIDR,      "",        96 + 25,
                                 CIDR_PORT - 1,  CIDR_PORT, .protocol = PROTOCOL_UDP,
                                 .network = half};
    *next++ = (struct plan_rule){
        RULE_CIDR, "", 32, CIDR_PORT, CIDR_PORT, .protocol = PROTOCOL_TCP, .network = v6};
    *next++ = (struct plan_rule){RULE_NAME, "*.example", 0,
                                 NAME_PORT, NAME_PORT,   .protocol = PROTOCOL_TCP};
    *next++ =
        (struct plan_rule){RULE_NAME, "example", 0, NAME_PORT, NAME_PORT, .protocol = PROTOCOL_UDP};
    *next++ = (struct plan_rule){RULE_HOST, "", 0, HOST_PORT, HOST_PORT, .protocol = PROTOCOL_TCP};
    *next = (struct plan_rule){RULE_PEER, "db", 0, CIDR_PORT, CIDR_PORT, .protocol = PROTOCOL_TCP};
    chosen->rule_count = (size_t)(next - rules) + has_peer;
}

static void adopt_plan(enum plan_choice choice) {
    static struct plan_mount mount = {MOUNT_HOST, "/sockets", SOCKETS_SOURCE, .sockets = true};
    static struct plan_peer peer = {.name = "db"};
    struct plan *chosen = turns_plan();
    struct address published = address_at_port(address_loopback(true), PUBLISHED_PORT);
    add_rules(chosen, choice == PLAN_COMPOSED);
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
    while (read(plan->container.binder_fd, text, 1) > 0 || read(binder, text, sizeof text) > 0) {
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
    wish->peer = wish->request.address = take_address(step);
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
    packet.remote = take_address(step);
    struct sockaddr_in client = {0};
    if (packet.remote.port == PUBLISHED_PORT && /* It stands for the port of the first client. */
        getsockname(outside_peer(0), (struct sockaddr *)&client, &(socklen_t){sizeof client}) ==
            0) {
        packet.remote.port = ntohs(client.sin_port);
    }
    packet.size = (uint32_t)step_text(step, words, text, sizeof text);
    if (ring_copy_in(PACKETS_NET_ENDPOINT, 0, &packet, sizeof packet) &&
        ring_copy_in(PACKETS_NET_ENDPOINT, sizeof packet, text, packet.size)) {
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
    step_text(step, words, offer.path, sizeof offer.path);
    need(write(offers, &offer, sizeof offer), "offer a socket");
}

static void scribble(struct input *step) {
    step_scribble(step, tables, sizeof tables / sizeof *tables);
}

static void connect_client(struct input *step) {
    uint64_t kind = (uint64_t)step_number(step) % 3;
    struct address address = address_at_port(address_loopback(true), PUBLISHED_PORT);
    if (kind == 2) {
        outside_connect_local(PEERS_DIRECTORY "/web");
    } else {
        outside_connect(&address, kind ? SOCK_DGRAM : SOCK_STREAM);
    }
}

static void send_as_peer(struct input *step) {
    int peer = outside_peer(step_number(step));
    send(peer, text, step_text(step, words, text, sizeof text), 0);
}

static void receive_as_peer(struct input *step) {
    recv(outside_peer(step_number(step)), text, sizeof text, 0);
}

static void end_as_peer(struct input *step) {
    int64_t peer = step_number(step);
    int64_t manner = step_number(step);
    if (manner == 0) {
        shutdown(outside_peer(peer), SHUT_WR);
    } else {
        outside_close(peer, manner % 2 == 0);
    }
}

static void answer_as_server(struct input *step) {
    int64_t server = step_number(step);
    size_t keeps = step_number(step) ? sizeof(uint16_t) : 0; /* a query's ID */
    outside_answer(server, text, step_text(step, words, text, sizeof text), keeps);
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
    dial,        write_channel,    read_channel, change_state,   ask_for_socket, send_packet,
    use_port,    offer_socket,     scribble,     connect_client, send_as_peer,   receive_as_peer,
    end_as_peer, answer_as_server, pass_time,    drop_rules,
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
