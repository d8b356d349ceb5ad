/*
 * The workload's eth0 is one end of a veth pair. The other is in the gateway, a namespace in which
 * every address but the workload's is local and which leads nowhere. Our sockets there can
 * therefore pose as any peer, and the workload's own listeners never catch what is meant for one.
 */
#include "host/switch/gateway.h"

#include "host/switch/netns.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/network/host_address.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    /* They differ, or the kernel would take up to a second to notice the carrier. */
    WORKLOAD_LINK = 100,
    GATEWAY_LINK = 101,
    LINK_MTU = 65520,
    V4_PREFIX_LENGTH = 24,
    REQUEST_SIZE = 512,
    REPLY_SIZE = 8192,
    MAX_FEATURES = 256,
    FEATURES_PER_BLOCK = 32,
};

struct netlink_request {
    struct nlmsghdr header;
    char body[REQUEST_SIZE]; /* Every request has a fixed size, well below this. */
};

static void *append(struct netlink_request *request, const void *bytes, size_t size) {
    void *end = (char *)request + request->header.nlmsg_len;
    request->header.nlmsg_len += NLMSG_ALIGN(size);
    return memcpy(end, bytes, size);
}

static void begin(struct netlink_request *request, uint16_t type, uint16_t flags, const void *head,
                  size_t size) {
    *request = (struct netlink_request){.header = {.nlmsg_len = NLMSG_HDRLEN,
                                                   .nlmsg_type = type,
                                                   .nlmsg_flags = NLM_F_REQUEST | flags}};
    append(request, head, size);
}

static struct rtattr *add(struct netlink_request *request, uint16_t type, const void *value,
                          size_t size) {
    struct rtattr head = {.rta_len = (uint16_t)RTA_LENGTH(size), .rta_type = type};
    struct rtattr *attribute = append(request, &head, sizeof head);
    append(request, value, size);
    return attribute;
}

static void add_number(struct netlink_request *request, uint16_t type, uint32_t value) {
    add(request, type, &value, sizeof value);
}

static void add_address(struct netlink_request *request, uint16_t type, struct address address) {
    size_t skip = address_is_v4(&address) ? V4_OFFSET : 0;
    add(request, type, address.bytes + skip, sizeof address.bytes - skip);
}

static struct rtattr *open_nest(struct netlink_request *request, uint16_t type) {
    return add(request, type, "", 0);
}

static void close_nest(const struct netlink_request *request, struct rtattr *nest) {
    nest->rta_len = (uint16_t)((const char *)request + request->header.nlmsg_len - (char *)nest);
}

/* The kernel answers before the write returns. Returns 0, or -1 with errno. */
static int transact(int netlink, const struct netlink_request *request) {
    union {
        struct nlmsghdr header;
        char bytes[REPLY_SIZE];
    } reply;
    if (write(netlink, request, request->header.nlmsg_len) < 0 ||
        read(netlink, &reply, sizeof reply) < 0) {
        return -1;
    }
    const struct nlmsgerr *outcome = NLMSG_DATA(&reply.header);
    errno = reply.header.nlmsg_type == NLMSG_ERROR ? -outcome->error : 0;
    return errno ? -1 : 0;
}

static const uint16_t creation = NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL;

/* Without ARP a packet goes to the sender's own hardware address, so both ends have the same. */
static void describe_link(struct netlink_request *request, const char *name) {
    static const uint8_t hardware_address[] = {0x02, 0x00, 0x6c, 0x73, 0x00, 0x01};
    add(request, IFLA_IFNAME, name, strlen(name) + 1);
    add(request, IFLA_ADDRESS, hardware_address, sizeof hardware_address);
    add_number(request, IFLA_MTU, LINK_MTU);
    add_number(request, IFLA_NUM_TX_QUEUES, 1);
    add_number(request, IFLA_NUM_RX_QUEUES, 1);
}

static void create_links(int gateway, int network_fd) {
    struct ifinfomsg link = {
        .ifi_index = GATEWAY_LINK, .ifi_flags = IFF_NOARP, .ifi_change = IFF_NOARP};
    struct netlink_request request;
    begin(&request, RTM_NEWLINK, creation, &link, sizeof link);
    describe_link(&request, "gateway");
    struct rtattr *kind = open_nest(&request, IFLA_LINKINFO);
    add(&request, IFLA_INFO_KIND, "veth", sizeof "veth");
    struct rtattr *data = open_nest(&request, IFLA_INFO_DATA);
    link.ifi_index = WORKLOAD_LINK;
    struct rtattr *peer = add(&request, VETH_INFO_PEER, &link, sizeof link);
    describe_link(&request, "eth0");
    add_number(&request, IFLA_NET_NS_FD, (uint32_t)network_fd);
    close_nest(&request, peer);
    close_nest(&request, data);
    close_nest(&request, kind);
    if (transact(gateway, &request) < 0) {
        fail(errno == EEXIST ? "give the workload a network namespace with nothing but a loopback"
                             : "the kernel needs its veth module: try `modprobe veth`",
             "cannot create the workload's eth0: %s", strerror(errno));
    }
}

static void raise_link(int netlink, int index) {
    struct ifinfomsg link = {.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct netlink_request request;
    begin(&request, RTM_SETLINK, NLM_F_ACK, &link, sizeof link);
    struct rtattr *families = open_nest(&request, IFLA_AF_SPEC);
    struct rtattr *v4 = open_nest(&request, AF_INET);
    struct rtattr *settings = open_nest(&request, IFLA_INET_CONF);
    add_number(&request, IPV4_DEVCONF_ROUTE_LOCALNET, 1);
    close_nest(&request, settings);
    close_nest(&request, v4);
    close_nest(&request, families);
    must(transact(netlink, &request), "bring the workload's eth0 up");
}

/* Asking about a link makes the kernel act on its carrier now. */
static void settle_link(int netlink, int index) {
    struct ifinfomsg link = {.ifi_index = index};
    struct netlink_request request;
    begin(&request, RTM_GETLINK, 0, &link, sizeof link);
    must(transact(netlink, &request), "bring the workload's eth0 up");
}

static int give_address(int inside, struct address address) {
    struct ifaddrmsg head = {.ifa_family = (uint8_t)family_of(&address),
                             .ifa_prefixlen = address_is_v4(&address) ? V4_PREFIX_LENGTH : 128,
                             .ifa_flags = IFA_F_NODAD,
                             .ifa_index = WORKLOAD_LINK};
    struct netlink_request request;
    begin(&request, RTM_NEWADDR, creation, &head, sizeof head);
    add_address(&request, IFA_LOCAL, address);
    return transact(inside, &request);
}

static void add_network_route(int netlink, uint8_t table, uint8_t type, struct address target,
                              uint8_t prefix_length, int link) {
    struct rtmsg head = {.rtm_family = (uint8_t)family_of(&target),
                         .rtm_dst_len = prefix_length,
                         .rtm_table = table,
                         .rtm_protocol = RTPROT_STATIC,
                         .rtm_scope = type == RTN_LOCAL ? RT_SCOPE_HOST : RT_SCOPE_LINK,
                         .rtm_type = type};
    struct netlink_request request;
    begin(&request, RTM_NEWROUTE, creation, &head, sizeof head);
    add_address(&request, RTA_DST, target);
    if (link) {
        add_number(&request, RTA_OIF, (uint32_t)link);
    }
    must(transact(netlink, &request), "add a route for the workload's eth0");
}

/* To one address, or with the wildcard to all. */
static void add_route(int netlink, uint8_t table, uint8_t type, struct address target, int link) {
    uint8_t length = address_is_v4(&target) ? 32 : 128;
    add_network_route(netlink, table, type, target, address_is_wildcard(&target) ? 0 : length,
                      link);
}

/* Datagrams are taken by a raw socket, so the kernel would call every port unreachable. */
static void silence_icmp(int gateway, bool v4) {
    struct fib_rule_hdr head = {.family = v4 ? AF_INET : AF_INET6, .action = FR_ACT_PROHIBIT};
    uint8_t protocol = v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    struct netlink_request request;
    begin(&request, RTM_NEWRULE, creation, &head, sizeof head);
    add_number(&request, FRA_PRIORITY, 1);
    add(&request, FRA_IP_PROTO, &protocol, sizeof protocol);
    add_number(&request, FRA_FWMARK, 0);
    add_number(&request, FRA_FWMASK, MARK_OWN_ICMP);
    must(transact(gateway, &request), "add a routing rule in the gateway");
}

/* The local table comes before any rule, so it passes these addresses on. */
static void route_to_workload(int gateway, struct address address) {
    add_route(gateway, RT_TABLE_LOCAL, RTN_THROW, address, 0);
    add_route(gateway, RT_TABLE_MAIN, RTN_UNICAST, address, GATEWAY_LINK);
}

static void route_family(int inside, int gateway, bool v4) {
    add_route(inside, RT_TABLE_MAIN, RTN_UNICAST, address_wildcard(v4), WORKLOAD_LINK);
    silence_icmp(gateway, v4);
    route_to_workload(gateway, address_of_workload(v4));
    if (v4) {
        route_to_workload(gateway, address_loopback(true));
    }
    add_route(gateway, RT_TABLE_LOCAL, RTN_LOCAL, address_wildcard(v4), GATEWAY_LINK);
}

static void ask_ethtool(int inside, void *command) {
    struct ifreq request = {.ifr_name = "eth0", .ifr_data = command};
    must(ioctl(inside, SIOCETHTOOL, &request), "set the features of the workload's eth0");
}

/* A batch that is sent with UDP_SEGMENT would otherwise reach the gateway as one datagram. */
static void split_datagram_batches(int inside) {
    union {
        struct ethtool_gstrings list;
        char room[sizeof(struct ethtool_gstrings) + (size_t)MAX_FEATURES * ETH_GSTRING_LEN];
    } names = {.list = {.cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES}};
    ask_ethtool(inside, &names);
    union {
        struct ethtool_sfeatures list;
        char room[sizeof(struct ethtool_sfeatures) +
                  MAX_FEATURES / FEATURES_PER_BLOCK * sizeof(struct ethtool_set_features_block)];
    } changes = {.room = {0}};
    changes.list.cmd = ETHTOOL_SFEATURES;
    changes.list.size = (names.list.len + FEATURES_PER_BLOCK - 1) / FEATURES_PER_BLOCK;
    for (size_t i = 0; i < names.list.len; i++) {
        if (strcmp((char *)names.list.data + i * ETH_GSTRING_LEN, "tx-udp-segmentation") == 0) {
            changes.list.features[i / FEATURES_PER_BLOCK].valid = 1U << i % FEATURES_PER_BLOCK;
        }
    }
    ask_ethtool(inside, &changes);
}

static int open_netlink(enum netns netns) {
    return (int)must(netns_socket(netns, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), "open netlink");
}

bool gateway_setup(int network_fd) {
    AUTO_CLOSE int inside = open_netlink(NETNS_WORKLOAD);
    AUTO_CLOSE int gateway = open_netlink(NETNS_GATEWAY);
    create_links(gateway, network_fd);
    split_datagram_batches(inside);
    raise_link(gateway, GATEWAY_LINK);
    raise_link(inside, WORKLOAD_LINK);
    settle_link(gateway, GATEWAY_LINK);
    settle_link(inside, WORKLOAD_LINK);
    must(give_address(inside, address_of_workload(true)), "give the workload's eth0 an address");
    route_family(inside, gateway, true);
    if (give_address(inside, address_of_workload(false)) < 0) {
        return false; /* The kernel has no IPv6, or has it turned off. */
    }
    route_family(inside, gateway, false);
    struct address any_client = address_wildcard(true);
    add_network_route(inside, RT_TABLE_LOCAL, RTN_LOCAL, address_mapped_from(&any_client),
                      MAPPED_PREFIX_LENGTH, WORKLOAD_LINK);
    return true;
}
