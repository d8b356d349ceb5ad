// The loopback interface, as netlink and the SIOCGIF requests describe it. Others differ by host.
#include "harness.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

// musl has no kernel headers.
struct netlink_name {
    uint16_t family, padding;
    uint32_t port, groups;
};

struct netlink_message {
    uint32_t size;
    uint16_t type, flags;
    uint32_t sequence, port;
    int32_t body[4];
};

enum {
    GET_LINK = 18,
    IS_REQUEST = 1
};

static const char *text_of(const struct sockaddr *address) {
    return inet_ntoa(((const struct sockaddr_in *)address)->sin_addr);
}

CASE(names_and_indices_agree) {
    char name[IF_NAMESIZE];
    SHOW(if_nametoindex("lo"));
    say("%s", if_indextoname(1, name));
    SHOW(if_nametoindex("absent0"));
    CHECK(if_indextoname(0x7fffffff, name) == NULL);
    struct if_nameindex *all = if_nameindex();
    REQUIRE(all && all->if_index);
    for (const struct if_nameindex *each = all; each->if_index; each++) {
        REQUIRE(if_nametoindex(each->if_name) == each->if_index);
    }
    if_freenameindex(all);
}

CASE(getifaddrs_lists_the_loopback) {
    struct ifaddrs *all;
    MUST(getifaddrs(&all));
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (strcmp(each->ifa_name, "lo") != 0 || each->ifa_addr->sa_family == AF_INET6) {
            continue;
        }
        if (each->ifa_addr->sa_family != AF_INET) {
            say("family %d, flags %x", each->ifa_addr->sa_family, each->ifa_flags);
        } else if (strcmp(text_of(each->ifa_addr), "127.0.0.1") == 0) {
            say("mask %s", text_of(each->ifa_netmask));
        }
    }
    freeifaddrs(all);
}

CASE(any_socket_answers_about_interfaces) {
    int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    struct ifreq listed[64] = {0};
    struct ifconf list = {.ifc_len = sizeof listed, .ifc_req = listed};
    SHOW(ioctl(fd, SIOCGIFCONF, &list));
    say("%s %s", listed[0].ifr_name, text_of(&listed[0].ifr_addr));
    list.ifc_len = sizeof *listed + 1;
    MUST(ioctl(fd, SIOCGIFCONF, &list));
    SHOW(list.ifc_len);
    struct ifreq request = {.ifr_name = "lo"};
    MUST(ioctl(fd, SIOCGIFFLAGS, &request));
    SHOW(request.ifr_flags);
    MUST(ioctl(fd, SIOCGIFNETMASK, &request));
    say("%s", text_of(&request.ifr_netmask));
    MUST(ioctl(fd, SIOCGIFHWADDR, &request));
    SHOW(request.ifr_hwaddr.sa_family);
    SHOW(ioctl(fd, SIOCGIFMTU, &(struct ifreq){.ifr_name = "absent0"}));
    SHOW(ioctl(fd, SIOCGIFMTU, bad_pointer()));
}

CASE(netlink_answers_for_one_link) {
    int fd = MUST(socket(AF_NETLINK, SOCK_RAW, 0));
    int type = 0;
    MUST(getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}));
    SHOW(type);
    for (int index = 1; index > 0; index = index == 1 ? 0x7fffffff : 0) {
        struct netlink_message message = {sizeof message, GET_LINK, IS_REQUEST, 7, 0, {0, index}};
        struct netlink_name sender = {.port = 9};
        struct netlink_name own = {0};
        SHOW(write(fd, &message, sizeof message));
        show_poll(fd);
        SHOW(recvfrom(fd, &message, sizeof message, 0, (struct sockaddr *)&sender,
                      &(socklen_t){sizeof sender}));
        MUST(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}));
        say("type %u, sequence %u, from %u: %d", message.type, message.sequence, sender.port,
            message.body[0]);
        CHECK(message.port == own.port && own.port != 0);
    }
    SHOW(recv(fd, &type, sizeof type, MSG_DONTWAIT));
}
