#include "net/multicast.h"

#include "net/interfaces.h"
#include "requests.h"
#include "text.h"

#include <netinet/in.h>

/* The forms in which options name a group and an interface all come to this. */
struct group_request {
    struct address group;
    struct address local; /* an IPv4 address of the interface, or the wildcard */
    int interface;        /* or 0 */
};

/* A socket that closes leaves its groups by this alone. */
static bool is_live(const struct membership *membership) {
    const struct end *end = end_at(membership->endpoint);
    return membership->endpoint && end->in_use && end->generation == membership->generation;
}

/* An endpoint of 0 stands for any socket. */
static struct membership *find_membership(uint32_t endpoint, const struct address *group) {
    for (size_t i = 0; i < MAX_MEMBERSHIPS; i++) {
        struct membership *membership = &tables()->memberships[i];
        if (is_live(membership) && (!endpoint || membership->endpoint == endpoint) &&
            address_same_host(group, membership->group)) {
            return membership;
        }
    }
    return NULL;
}

static long join(uint32_t endpoint, const struct address *group) {
    if (find_membership(endpoint, group)) {
        return -EADDRINUSE;
    }
    for (size_t i = 0; i < MAX_MEMBERSHIPS; i++) {
        if (!is_live(&tables()->memberships[i])) {
            tables()->memberships[i] =
                (struct membership){endpoint, end_at(endpoint)->generation, *group};
            return 0;
        }
    }
    return -ENOBUFS;
}

static long leave(uint32_t endpoint, const struct address *group) {
    struct membership *membership = find_membership(endpoint, group);
    if (!membership) {
        return -EADDRNOTAVAIL;
    }
    membership->endpoint = 0;
    return 0;
}

static struct address from_v4(struct in_addr given) {
    struct address address = address_wildcard(true);
    memcpy(address.bytes + V4_OFFSET, &given, sizeof given);
    return address;
}

/* The shorter form, ip_mreq, is the start of this one. */
static long read_v4(guest_ptr value, int size, struct group_request *request) {
    struct ip_mreqn given = {0};
    if (size < (int)sizeof(struct ip_mreq)) {
        return -EINVAL;
    }
    long result =
        copy_in(&given, value, size < (int)sizeof given ? sizeof(struct ip_mreq) : sizeof given);
    *request = (struct group_request){from_v4(given.imr_multiaddr), from_v4(given.imr_address),
                                      given.imr_ifindex};
    return result;
}

static long read_v6(guest_ptr value, int size, struct group_request *request) {
    struct ipv6_mreq given = {0};
    long result = size < (int)sizeof given ? -EINVAL : copy_in(&given, value, sizeof given);
    memcpy(request->group.bytes, &given.ipv6mr_multiaddr, sizeof request->group.bytes);
    request->interface = (int)given.ipv6mr_interface;
    return result;
}

static long read_either(int family, guest_ptr value, int size, struct group_request *request) {
    if (size < (int)sizeof(struct group_req)) {
        return -EINVAL;
    }
    long result = copy_in(&request->interface, value, sizeof request->interface);
    return result < 0 ? result
                      : address_read(family, value + offsetof(struct group_req, gr_group),
                                     sizeof(struct sockaddr_storage), &request->group);
}

static long read_request(int level, int name, guest_ptr value, int size,
                         struct group_request *request) {
    if (name == MCAST_JOIN_GROUP || name == MCAST_LEAVE_GROUP) {
        return read_either(level == IPPROTO_IP ? AF_INET : AF_INET6, value, size, request);
    }
    return level == IPPROTO_IP ? read_v4(value, size, request) : read_v6(value, size, request);
}

/* The index of the interface that is meant, or 0 if there is none. */
static int find_interface(const struct group_request *request) {
    if (request->interface) {
        return interface_at(request->interface) ? request->interface : 0;
    }
    if (address_is_loopback(&request->local)) {
        return LOOPBACK_INDEX;
    }
    bool is_outward = address_is_wildcard(&request->local) || address_is_own(&request->local);
    return is_outward && interface_at(OUTWARD_INDEX) ? OUTWARD_INDEX : 0;
}

static long change_membership(uint32_t endpoint, const struct group_request *request, bool joins) {
    if (!address_is_multicast(&request->group)) {
        return -EINVAL;
    }
    if (joins && find_interface(request) != LOOPBACK_INDEX) {
        return find_interface(request)
                   ? unsupported_until(REMEDY_NONE, "multicast beyond the loopback", -ENODEV)
                   : -ENODEV;
    }
    tables_lock();
    long result = joins ? join(endpoint, &request->group) : leave(endpoint, &request->group);
    tables_unlock();
    return result;
}

static long choose_interface(struct socket *socket, guest_ptr value, int size) {
    struct group_request request = {.local = address_wildcard(true)};
    bool is_address = size >= (int)sizeof(struct in_addr) && size < (int)sizeof(struct ip_mreq);
    long result = is_address ? copy_in(request.local.bytes + V4_OFFSET, value, sizeof(in_addr_t))
                             : read_v4(value, size, &request);
    if (result < 0) {
        return result;
    }
    bool is_default = !request.interface && address_is_wildcard(&request.local);
    if (!is_default && !find_interface(&request)) {
        return -EADDRNOTAVAIL;
    }
    socket->multicast_interface = is_default ? 0 : (uint8_t)find_interface(&request);
    memcpy(&socket->multicast_source, request.local.bytes + V4_OFFSET, sizeof(in_addr_t));
    return 0;
}

static bool is_joining(int level, int name) {
    return name == MCAST_JOIN_GROUP ||
           name == (level == IPPROTO_IP ? IP_ADD_MEMBERSHIP : IPV6_JOIN_GROUP);
}

static bool is_leaving(int level, int name) {
    return name == MCAST_LEAVE_GROUP ||
           name == (level == IPPROTO_IP ? IP_DROP_MEMBERSHIP : IPV6_LEAVE_GROUP);
}

long multicast_set_option(uint32_t endpoint, int level, int name, guest_ptr value, int size) {
    struct socket *socket = socket_at(endpoint);
    bool is_stream = socket->settings.type == SOCK_STREAM;
    if (level == IPPROTO_IP && name == IP_MULTICAST_IF) {
        return is_stream ? -EINVAL : choose_interface(socket, value, size);
    }
    if ((level != IPPROTO_IP && level != IPPROTO_IPV6) ||
        (!is_joining(level, name) && !is_leaving(level, name))) {
        return -ENOPROTOOPT;
    }
    struct group_request request = {0};
    long result = is_stream ? -EPROTO : read_request(level, name, value, size, &request);
    return result < 0 ? result : change_membership(endpoint, &request, is_joining(level, name));
}

bool multicast_stays_inside(const struct socket *socket, const struct address *target) {
    if (!address_is_v4(target) || !address_is_multicast(target) || !socket_is_udp(socket)) {
        return false;
    }
    return socket->multicast_interface ? socket->multicast_interface == LOOPBACK_INDEX
                                       : address_is_loopback(&socket->local);
}

struct address multicast_source(const struct socket *socket) {
    return socket->multicast_source ? from_v4((struct in_addr){socket->multicast_source})
                                    : address_loopback(true);
}

/* Once the interface is in the group, a socket by default hears it without having joined. */
static bool hears(uint32_t endpoint, const struct origin *origin) {
    const struct socket *socket = socket_at(endpoint);
    return socket_covers(socket, &origin->target) &&
           (!socket->peer.port || address_same(&socket->peer, &origin->source)) &&
           (socket_option(socket, IPPROTO_IP, IP_MULTICAST_ALL) ||
            find_membership(endpoint, &origin->target));
}

long multicast_deliver(int protocol, const struct origin *origin, const struct transfer *payload) {
    bool is_to_all_hosts = address_same_host(&origin->target, address_v4(224, 0, 0, 1));
    if (!is_to_all_hosts && !find_membership(0, &origin->target)) {
        return 0;
    }
    for (uint32_t other = tables()->ports[origin->target.port]; other;
         other = socket_at(other)->next_on_port) {
        struct transfer copy = *payload;
        if (socket_at(other)->settings.protocol == protocol && hears(other, origin) &&
            record_put(other, origin, &copy) == -EFAULT) {
            return -EFAULT;
        }
    }
    return 0;
}
