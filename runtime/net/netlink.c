/*
 * NETLINK_ROUTE, answered here from the table of interfaces, which never changes. A request's
 * replies are in the socket's ring by the time that sending it returns.
 */
#include "net/sockets.h"

#include "net/envelope.h"
#include "net/interfaces.h"
#include "text.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>

enum {
    LARGEST_REQUEST = 1024,
    LARGEST_REPLY = 1024,
    OPERATION_MASK = 3, /* Each kind of object has four requests: new, delete, get and set. */
    OPERATION_GET = 2,
};

/* One datagram to the socket, which may hold several messages. */
struct reply {
    uint32_t endpoint;
    struct nlmsghdr request;
    struct nlmsghdr *message; /* the one that is being written */
    size_t size;
    _Alignas(struct nlmsghdr) char bytes[LARGEST_REPLY];
};

static void append(struct reply *reply, const void *bytes, size_t size) {
    memset(reply->bytes + reply->size, 0, NLMSG_ALIGN(size));
    memcpy(reply->bytes + reply->size, bytes, size);
    reply->size += NLMSG_ALIGN(size);
    reply->message->nlmsg_len = (uint32_t)(reply->bytes + reply->size - (char *)reply->message);
}

static bool is_dump(const struct nlmsghdr *request) {
    return request->nlmsg_flags & NLM_F_DUMP;
}

static void begin_message(struct reply *reply, uint16_t type, const void *body, size_t size) {
    struct nlmsghdr header = {
        .nlmsg_type = type,
        .nlmsg_flags = is_dump(&reply->request) && type != NLMSG_ERROR ? NLM_F_MULTI : 0,
        .nlmsg_seq = reply->request.nlmsg_seq,
        .nlmsg_pid = socket_at(reply->endpoint)->netlink_port,
    };
    reply->message = (struct nlmsghdr *)(reply->bytes + reply->size);
    append(reply, &header, sizeof header);
    append(reply, body, size);
}

static void add_attribute(struct reply *reply, uint16_t type, const void *value, size_t size) {
    append(reply, &(struct rtattr){(uint16_t)RTA_LENGTH(size), type}, sizeof(struct rtattr));
    append(reply, value, size);
}

static void add_number(struct reply *reply, uint16_t type, uint32_t value) {
    add_attribute(reply, type, &value, sizeof value);
}

static void add_address(struct reply *reply, uint16_t type, struct address address) {
    size_t skip = address_is_v4(&address) ? V4_OFFSET : 0;
    add_attribute(reply, type, address.bytes + skip, sizeof address.bytes - skip);
}

static void flush(struct reply *reply) {
    struct transfer transfer = transfer_of((guest_ptr)reply->bytes, reply->size, AT_CURRENT_OFFSET);
    if (reply->size > 0 && record_put(reply->endpoint, &(struct origin){0}, &transfer) < 0) {
        socket_at(reply->endpoint)->datagram_error = ENOBUFS;
    }
    reply->size = 0;
}

static void describe_link(struct reply *reply, const struct interface *interface) {
    bool is_loopback = interface->index == LOOPBACK_INDEX;
    struct ifinfomsg link = {.ifi_type = interface->hardware_type,
                             .ifi_index = interface->index,
                             .ifi_flags = interface->flags};
    uint8_t state = is_loopback ? IF_OPER_UNKNOWN : IF_OPER_UP;
    uint8_t broadcast[HARDWARE_ADDRESS_SIZE];
    memset(broadcast, is_loopback ? 0 : 0xff, sizeof broadcast);
    begin_message(reply, RTM_NEWLINK, &link, sizeof link);
    add_attribute(reply, IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
    add_number(reply, IFLA_TXQLEN, TRANSMIT_QUEUE_LENGTH);
    add_attribute(reply, IFLA_OPERSTATE, &state, sizeof state);
    add_number(reply, IFLA_MTU, interface->mtu);
    add_number(reply, IFLA_GROUP, 0);
    add_attribute(reply, IFLA_QDISC, "noqueue", sizeof "noqueue");
    add_attribute(reply, IFLA_ADDRESS, interface->hardware_address, HARDWARE_ADDRESS_SIZE);
    add_attribute(reply, IFLA_BROADCAST, broadcast, sizeof broadcast);
}

static void describe_address(struct reply *reply, const struct interface *interface, int family) {
    const struct interface_address *own = family == AF_INET ? &interface->v4 : &interface->v6;
    struct ifaddrmsg address = {
        .ifa_family = (uint8_t)family,
        .ifa_prefixlen = own->prefix_length,
        .ifa_flags = IFA_F_PERMANENT,
        .ifa_scope = interface->index == LOOPBACK_INDEX ? RT_SCOPE_HOST : RT_SCOPE_LINK,
        .ifa_index = (uint32_t)interface->index,
    };
    struct ifa_cacheinfo for_ever = {.ifa_prefered = ~0U, .ifa_valid = ~0U};
    begin_message(reply, RTM_NEWADDR, &address, sizeof address);
    add_address(reply, IFA_ADDRESS, own->address);
    if (family == AF_INET) {
        add_address(reply, IFA_LOCAL, own->address);
        if (interface->flags & IFF_BROADCAST) {
            add_address(reply, IFA_BROADCAST, interface_broadcast(interface));
        }
        add_attribute(reply, IFA_LABEL, interface->name, strlen(interface->name) + 1);
    }
    add_attribute(reply, IFA_CACHEINFO, &for_ever, sizeof for_ever);
}

static void describe_route(struct reply *reply, const struct interface *interface, int family) {
    struct rtmsg route = {
        .rtm_family = (uint8_t)family,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_BOOT,
        .rtm_scope = family == AF_INET ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
        .rtm_type = RTN_UNICAST,
    };
    if (interface->index == OUTWARD_INDEX) {
        begin_message(reply, RTM_NEWROUTE, &route, sizeof route);
        add_number(reply, RTA_TABLE, RT_TABLE_MAIN);
        add_number(reply, RTA_OIF, OUTWARD_INDEX);
    }
}

/* There are no neighbours, rules or queues, so the dumps of those are empty. */
static void dump(struct reply *reply, int wanted_family) {
    static const int families[] = {AF_INET, AF_INET6};
    uint16_t type = reply->request.nlmsg_type;
    const struct interface *interface;
    for (int index = 1; type == RTM_GETLINK && (interface = interface_at(index)); index++) {
        describe_link(reply, interface);
    }
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        bool is_wanted = wanted_family == AF_UNSPEC || wanted_family == families[i];
        for (int index = 1; is_wanted && (interface = interface_at(index)); index++) {
            if (type == RTM_GETADDR) {
                describe_address(reply, interface, families[i]);
            } else if (type == RTM_GETROUTE) {
                describe_route(reply, interface, families[i]);
            }
        }
    }
    flush(reply);
    begin_message(reply, NLMSG_DONE, &(int){0}, sizeof(int));
}

static int get_link(struct reply *reply, const char *body, size_t size) {
    struct ifinfomsg link;
    if (size < sizeof link) {
        return -EINVAL;
    }
    memcpy(&link, body, sizeof link);
    const struct interface *interface = interface_at(link.ifi_index);
    struct rtattr attribute;
    for (size_t at = sizeof link; !link.ifi_index && at + sizeof attribute <= size;
         at += RTA_ALIGN(attribute.rta_len)) {
        memcpy(&attribute, body + at, sizeof attribute);
        if (attribute.rta_len < sizeof attribute || attribute.rta_len > size - at) {
            return -EINVAL;
        }
        if (attribute.rta_type == IFLA_IFNAME) {
            char name[IFNAMSIZ] = "";
            memcpy(name, body + at + sizeof attribute,
                   smaller(attribute.rta_len - sizeof attribute, sizeof name));
            interface = interface_named(name);
        }
    }
    if (interface) {
        describe_link(reply, interface);
    }
    return interface ? 0 : -ENODEV;
}

static void answer(struct reply *reply, const char *body, size_t size) {
    const struct nlmsghdr *request = &reply->request;
    struct nlmsgerr outcome = {.msg = *request};
    if (!(request->nlmsg_flags & NLM_F_REQUEST) || request->nlmsg_type < RTM_BASE || size == 0) {
        outcome.error = 0;
    } else if ((request->nlmsg_type & OPERATION_MASK) != OPERATION_GET) {
        outcome.error = -EPERM;
    } else if (is_dump(request)) {
        dump(reply, (uint8_t)body[0]);
        flush(reply);
        return;
    } else {
        outcome.error =
            request->nlmsg_type == RTM_GETLINK ? get_link(reply, body, size) : -EOPNOTSUPP;
    }
    flush(reply);
    if (outcome.error || request->nlmsg_flags & NLM_F_ACK) {
        begin_message(reply, NLMSG_ERROR, &outcome, sizeof outcome);
        reply->message->nlmsg_flags = NLM_F_CAPPED; /* The request's body is not repeated. */
        flush(reply);
    }
}

/* Nothing is ever sent to a port but its own replies, so ports need not differ. */
static void take_port(struct socket *socket, uint32_t wanted) {
    if (!socket->netlink_port) {
        socket->netlink_port = wanted ? wanted : (uint32_t)current_process()->pid;
    }
}

long netlink_send(uint32_t endpoint, struct transfer *transfer) {
    char requests[LARGEST_REQUEST];
    size_t size = transfer->left;
    if (size > sizeof requests || transfer_load(transfer, requests, size) < 0) {
        return size > sizeof requests ? -EMSGSIZE : -EFAULT;
    }
    struct reply reply = {.endpoint = endpoint};
    tables_lock();
    take_port(socket_at(endpoint), 0);
    for (size_t at = 0; at + NLMSG_HDRLEN <= size; at += NLMSG_ALIGN(reply.request.nlmsg_len)) {
        memcpy(&reply.request, requests + at, sizeof reply.request);
        if (reply.request.nlmsg_len < NLMSG_HDRLEN || reply.request.nlmsg_len > size - at) {
            break;
        }
        answer(&reply, requests + at + NLMSG_HDRLEN, reply.request.nlmsg_len - NLMSG_HDRLEN);
    }
    tables_unlock();
    return (long)size;
}

static long read_name(guest_ptr bytes, int size, struct sockaddr_nl *name) {
    if (size < (int)sizeof *name) {
        return -EINVAL;
    }
    if (copy_in(name, bytes, sizeof *name) < 0) {
        return -EFAULT;
    }
    return name->nl_family == AF_NETLINK ? 0 : -EINVAL;
}

long netlink_check_destination(guest_ptr bytes, int size) {
    struct sockaddr_nl name;
    long result = read_name(bytes, size, &name);
    return result == 0 && (name.nl_pid || name.nl_groups) ? -EPERM : result;
}

long netlink_bind(struct socket *socket, guest_ptr bytes, int size) {
    struct sockaddr_nl name;
    long result = read_name(bytes, size, &name);
    if (result < 0 || (socket->netlink_port && name.nl_pid != socket->netlink_port)) {
        return result < 0 ? result : -EINVAL;
    }
    take_port(socket, name.nl_pid);
    socket->netlink_groups = name.nl_groups;
    return 0;
}

long netlink_write_name(const struct socket *socket, guest_ptr bytes, guest_ptr size_address) {
    struct sockaddr_nl name = {
        .nl_family = AF_NETLINK,
        .nl_pid = socket ? socket->netlink_port : 0,
        .nl_groups = socket ? socket->netlink_groups : 0,
    };
    return write_sized(&name, sizeof name, bytes, size_address);
}
