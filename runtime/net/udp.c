/*
 * UDP. A datagram for the sandbox itself goes straight into its receiver's ring, and any other onto
 * the packet channel. Port 53 of the loopback, unless a socket has it, is net's resolver. A sandbox
 * with no way out has none, and every name is refused here.
 */
#include "net/sockets.h"

#include "net/envelope.h"
#include "net/interfaces.h"
#include "net/multicast.h"
#include "net/switched.h"
#include "requests.h"
#include "wait.h"

#include <netinet/in.h>

enum {
    LARGEST_V4_PAYLOAD = 65507
};

struct udp_call {
    uint32_t endpoint;
    struct address target;
    struct transfer *transfer;
};

bool udp_port_is_published(uint16_t port) {
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        if (shared->published[i].datagrams && shared->published[i].port == port) {
            return true;
        }
    }
    return false;
}

static void set_error(uint32_t endpoint, int error) {
    socket_at(endpoint)->datagram_error = error;
    endpoint_raise(endpoint, &current_thread()->wakeups);
}

/* A published port reaches a socket on any address, in a family that the socket can show. */
static uint32_t find_receiver(const struct packet *packet, struct origin *origin) {
    bool is_client = packet->kind == PACKET_FROM_CLIENT;
    *origin = (struct origin){
        .source = packet->remote,
        .target = is_client ? address_loopback(address_is_v4(&packet->remote))
                            : address_source_for(&packet->remote),
        .hop_limit = DEFAULT_HOP_LIMIT,
    };
    origin->target.port = packet->port;
    uint32_t receiver =
        socket_find_datagram_receiver(IPPROTO_UDP, packet->port, &origin->target, &origin->source);
    if (!receiver &&
        (receiver =
             socket_find_datagram_receiver(IPPROTO_UDP, packet->port, NULL, &origin->source)) &&
        socket_at(receiver)->settings.family == AF_INET && !address_is_v4(&origin->source)) {
        if (!address_is_loopback(&origin->source)) {
            return 0; /* It has no IPv4 address to answer, and must not pass for a local client. */
        }
        origin->source = address_at_port(address_loopback(true), origin->source.port);
        origin->target = address_at_port(address_loopback(true), packet->port);
    }
    return receiver;
}

void udp_deliver(const struct packet *packet, struct transfer *payload) {
    struct origin origin;
    uint32_t receiver = find_receiver(packet, &origin);
    if (receiver && packet->kind == PACKET_ERROR && socket_at(receiver)->peer.port) {
        set_error(receiver, packet->error);
    } else if (receiver && packet->kind != PACKET_ERROR) {
        if (packet->kind == PACKET_FROM_CLIENT && address_is_own(&origin.source)) {
            tables()->outside_clients[origin.source.port] = packet->port;
        }
        record_put(receiver, &origin, payload);
    }
}

static long refuse_name(const struct udp_call *call) {
    uint8_t message[DNS_MESSAGE_SIZE];
    struct dns_question question;
    size_t size = call->transfer->left;
    if (size <= sizeof message && transfer_load(call->transfer, message, size) < 0) {
        return -EFAULT;
    }
    if (size > sizeof message || !dns_read_query(message, size, &question)) {
        return 0;
    }
    if (dns_asks_for_addresses(&question)) {
        report(REPORT_NO_NAME, question.name);
    }
    size = dns_write_reply(message, &question, &(struct dns_answer){.status = DNS_NO_SUCH_NAME});
    struct transfer reply = transfer_of((guest_ptr)message, size, AT_CURRENT_OFFSET);
    udp_deliver(&(struct packet){.kind = PACKET_DATAGRAM,
                                 .port = socket_at(call->endpoint)->local.port,
                                 .remote = call->target},
                &reply);
    return 0;
}

static long send_through_net(const struct udp_call *call, enum packet_kind kind) {
    struct packet packet = {
        .kind = kind,
        .size = (uint32_t)call->transfer->left,
        .port = socket_at(call->endpoint)->local.port,
        .remote = call->target,
    };
    request_name_caller(&packet.caller);
    return packet_send_to_net(&packet, call->transfer);
}

static struct origin origin_of(const struct udp_call *call) {
    const struct socket *socket = socket_at(call->endpoint);
    const struct envelope *envelope = call->transfer->envelope;
    bool v4 = address_is_v4(&call->target);
    struct origin origin = {
        .source = socket->local,
        .target = call->target,
        .hop_limit = (uint8_t)(v4 ? socket_option(socket, IPPROTO_IP, IP_TTL)
                                  : socket_option(socket, IPPROTO_IPV6, IPV6_UNICAST_HOPS)),
        .traffic_class = (uint8_t)(v4 ? socket_option(socket, IPPROTO_IP, IP_TOS)
                                      : socket_option(socket, IPPROTO_IPV6, IPV6_TCLASS)),
    };
    bool is_to_group = address_is_multicast(&call->target);
    if (is_to_group) {
        origin.hop_limit = (uint8_t)socket_option(socket, IPPROTO_IP, IP_MULTICAST_TTL);
    }
    int chosen = envelope ? envelope->chosen : 0;
    if (chosen & CHOSE_SOURCE) {
        origin.source = envelope->origin.source;
    } else if (address_is_wildcard(&origin.source) || address_is_multicast(&origin.source)) {
        origin.source = is_to_group ? multicast_source(socket) : address_source_for(&call->target);
    }
    origin.source.port = socket->local.port;
    if (chosen & CHOSE_HOP_LIMIT) {
        origin.hop_limit = envelope->origin.hop_limit;
    }
    if (chosen & CHOSE_TRAFFIC_CLASS) {
        origin.traffic_class = envelope->origin.traffic_class;
    }
    return origin;
}

static bool is_lite(const struct socket *socket) {
    return socket->settings.protocol == IPPROTO_UDPLITE;
}

/* A UDP-Lite receiver can demand that a checksum which does not cover all covers so much. */
static bool is_covered_enough(const struct udp_call *call, uint32_t receiver) {
    int covered = socket_option(socket_at(call->endpoint), IPPROTO_UDPLITE, SEND_COVERAGE);
    return covered == 0 || (size_t)covered >= UDP_HEADER_SIZE + call->transfer->left ||
           covered >= socket_option(socket_at(receiver), IPPROTO_UDPLITE, RECEIVE_COVERAGE);
}

/* Linux has copied a datagram in before it finds that nobody takes it. */
static long discard(struct transfer *transfer) {
    long result = 0;
    while (transfer->left > 0 && result == 0) {
        char scratch[PAGE_BYTES];
        result = transfer_load(transfer, scratch, smaller(transfer->left, sizeof scratch));
    }
    return result;
}

/*
 * A client on the host's loopback looks like one on the sandbox's, and may even have the same port.
 * A reply goes to whichever of the two wrote last.
 */
static long send_inside(const struct udp_call *call) {
    const struct socket *socket = socket_at(call->endpoint);
    uint16_t *outside_clients = tables()->outside_clients;
    struct origin origin = origin_of(call);
    uint32_t receiver = socket_find_datagram_receiver(socket->settings.protocol, call->target.port,
                                                      &call->target, &origin.source);
    if (!is_lite(socket) && udp_port_is_published(origin.source.port) &&
        (outside_clients[call->target.port] == origin.source.port ||
         (!receiver && outside_clients[call->target.port]))) {
        return send_through_net(call, PACKET_DATAGRAM);
    }
    if (!is_lite(socket) && !receiver && call->target.port == DNS_PORT) {
        return shared->boot.has_egress ? send_through_net(call, PACKET_QUERY) : refuse_name(call);
    }
    if (outside_clients[origin.source.port] == call->target.port) {
        outside_clients[origin.source.port] = 0;
    }
    if (!receiver && discard(call->transfer) < 0) {
        return -EFAULT;
    }
    /* UDP loses what nobody takes, and tells only a connected sender, at its next call. */
    if (!receiver && socket->peer.port == call->target.port) {
        set_error(call->endpoint, ECONNREFUSED);
    }
    bool is_taken = receiver && (!is_lite(socket) || is_covered_enough(call, receiver));
    return is_taken && record_put(receiver, &origin, call->transfer) == -EFAULT ? -EFAULT : 0;
}

static long send_locked(const struct udp_call *call) {
    const struct socket *socket = socket_at(call->endpoint);
    if (multicast_stays_inside(socket, &call->target)) {
        struct origin origin = origin_of(call);
        return multicast_deliver(socket->settings.protocol, &origin, call->transfer);
    }
    return address_is_own(&call->target) ? send_inside(call)
                                         : send_through_net(call, PACKET_DATAGRAM);
}

static long try_send(void *context) {
    tables_lock();
    long result = send_locked(context);
    tables_unlock();
    return result;
}

static long prepare(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    if (own_side_has(end_state(endpoint), endpoint, SIDE_SHUT_WRITE)) {
        return -EPIPE;
    }
    tables_lock();
    long result = socket->is_bound || socket_bind(endpoint, socket->local) == 0 ? 0 : -EAGAIN;
    tables_unlock();
    return result < 0 ? result : -socket_take_error(endpoint);
}

/*
 * Net checks each datagram. Asking it first only lets the program hear of a refusal, which is not
 * worth a round trip for each client of a server.
 */
static long check_route(uint32_t endpoint, const struct address *target) {
    struct socket *socket = socket_at(endpoint);
    bool is_known =
        socket->routed.port == target->port && address_same_host(&socket->routed, *target);
    if (address_is_own(target) || is_known || multicast_stays_inside(socket, target)) {
        return 0;
    }
    if (is_lite(socket)) {
        return unsupported_until(REMEDY_NONE, "UDP-Lite outside the sandbox", -ENETUNREACH);
    }
    long result = 0;
    if (!udp_port_is_published(socket->local.port)) {
        result = shared->boot.has_egress
                     ? socket_ask_route(DIAL_DATAGRAMS, socket->local.port, target)
                     : socket_refuse_route(socket, target);
    }
    if (result == 0) {
        socket->routed = *target;
    }
    return result;
}

long udp_send(const struct description *description, struct transfer *transfer) {
    uint32_t endpoint = description->endpoint;
    const struct envelope *envelope = transfer->envelope;
    bool is_addressed = envelope && envelope->is_addressed;
    struct udp_call call = {endpoint, is_addressed ? envelope->address : socket_at(endpoint)->peer,
                            transfer};
    long size = (long)transfer->left;
    if (call.target.port == 0) {
        return is_addressed ? -EINVAL : -EDESTADDRREQ;
    }
    if (size > (address_is_v4(&call.target) ? LARGEST_V4_PAYLOAD : LARGEST_PAYLOAD)) {
        return -EMSGSIZE;
    }
    if (address_is_wildcard(&call.target)) {
        call.target =
            address_at_port(address_loopback(address_is_v4(&call.target)), call.target.port);
    }
    bool is_to_peer = address_same(&call.target, &socket_at(endpoint)->peer);
    long result = is_to_peer && is_switched(description) ? 0 : prepare(endpoint);
    result = result == 0 && is_to_peer ? switched_begin_datagrams(description) : result;
    if (result == 0 && is_to_peer && is_switched(description)) {
        return switched_send_datagram(description, transfer);
    }
    if (result == 0 && transfer->flags & MSG_MORE) {
        return unsupported("gathering a datagram with MSG_MORE", -EOPNOTSUPP);
    }
    result = result < 0 ? result : check_route(endpoint, &call.target);
    if (result == 0 && (result = try_send(&call)) == -EAGAIN) {
        /* Net empties the packet channel without waiting for anyone, so even a non-blocking call
         * stays. */
        result = retry_when_raised(PACKETS_GUEST_ENDPOINT, 0, try_send, &call);
    }
    return result < 0 ? result : size;
}

void udp_release_port(struct socket *socket) {
    if (socket->routed.port) {
        struct transfer nothing = {0};
        packet_send_to_net(&(struct packet){.kind = PACKET_CLOSED, .port = socket->local.port},
                           &nothing);
        socket->routed.port = 0;
    }
}
