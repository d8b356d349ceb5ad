#include "net/interfaces.h"

#include "ipc/shared.h"
#include "text.h"

#include <errno.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

enum {
    LOWER_UP = 0x10000, /* libc's header stops at the 16 flags that an ifreq holds */
    WORKING = IFF_UP | IFF_RUNNING | LOWER_UP,
};

static const struct interface interfaces[] = {
    {
        .index = LOOPBACK_INDEX,
        .name = "lo",
        .flags = WORKING | IFF_LOOPBACK,
        .mtu = 65536,
        .hardware_type = ARPHRD_LOOPBACK,
        .v4 = {{.bytes = {[10] = 0xff, 0xff, 127, 0, 0, 1}}, 8},
        .v6 = {{.bytes = {[15] = 1}}, 128},
    },
    {
        .index = OUTWARD_INDEX,
        .name = "eth0",
        .flags = WORKING | IFF_BROADCAST,
        .mtu = 1500,
        .hardware_type = ARPHRD_ETHER,
        .hardware_address = {0x02, 0, 169, 254, 1, 1},
        .v4 = {{.bytes = {[10] = 0xff, 0xff, 169, 254, 1, 1}}, 24},
        .v6 = {{.bytes = {0xfe, 0x80, [15] = 1}}, 64},
    },
};

const struct interface *interface_at(int index) {
    int count = shared->boot.has_egress ? OUTWARD_INDEX : LOOPBACK_INDEX;
    return index >= 1 && index <= count ? &interfaces[index - 1] : NULL;
}

const struct interface *interface_named(const char *name) {
    const struct interface *interface;
    for (int index = 1; (interface = interface_at(index)); index++) {
        if (memcmp(name, interface->name, strlen(interface->name) + 1) == 0) {
            break;
        }
    }
    return interface;
}

static struct address netmask_of(const struct interface *interface) {
    uint32_t mask = __builtin_bswap32(~0U << (32 - interface->v4.prefix_length));
    struct address address = address_wildcard(true);
    memcpy(address.bytes + V4_OFFSET, &mask, sizeof mask);
    return address;
}

struct address interface_broadcast(const struct interface *interface) {
    struct address address = address_wildcard(true);
    struct address mask = netmask_of(interface);
    for (size_t i = V4_OFFSET; interface->flags & IFF_BROADCAST && i < sizeof mask.bytes; i++) {
        address.bytes[i] = interface->v4.address.bytes[i] | (uint8_t)~mask.bytes[i];
    }
    return address;
}

static struct address outward_address(bool v4) {
    const struct interface *outward = &interfaces[OUTWARD_INDEX - 1];
    return v4 ? outward->v4.address : outward->v6.address;
}

bool address_is_own(const struct address *address) {
    return address_is_loopback(address) ||
           (interface_at(OUTWARD_INDEX) &&
            address_same_host(address, outward_address(address_is_v4(address))));
}

struct address address_source_for(const struct address *peer) {
    bool v4 = address_is_v4(peer);
    return address_is_loopback(peer) ? address_loopback(v4) : outward_address(v4);
}

static void set_address(struct ifreq *request, struct address address) {
    struct sockaddr_in value = {.sin_family = AF_INET};
    memcpy(&value.sin_addr, address.bytes + V4_OFFSET, sizeof value.sin_addr);
    memcpy(&request->ifr_addr, &value, sizeof value);
}

/* Without a buffer, it tells the size that one would need. */
static long list_interfaces(guest_ptr argument) {
    struct ifconf list;
    if (copy_in(&list, argument, sizeof list) < 0) {
        return -EFAULT;
    }
    int size = 0;
    const struct interface *interface;
    for (int index = 1; (interface = interface_at(index)); index++) {
        struct ifreq request = {0};
        memcpy(request.ifr_name, interface->name, sizeof request.ifr_name);
        set_address(&request, interface->v4.address);
        if (list.ifc_buf && list.ifc_len < size + (int)sizeof request) {
            break;
        }
        if (list.ifc_buf &&
            copy_out((guest_ptr)(list.ifc_buf + size), &request, sizeof request) < 0) {
            return -EFAULT;
        }
        size += sizeof request;
    }
    list.ifc_len = size;
    return copy_out(argument, &list, sizeof list);
}

static long answer(unsigned command, const struct interface *interface, struct ifreq *request) {
    switch (command) {
    case SIOCGIFNAME:
        memcpy(request->ifr_name, interface->name, sizeof request->ifr_name);
        return 0;
    case SIOCGIFINDEX:
        request->ifr_ifindex = interface->index;
        return 0;
    case SIOCGIFFLAGS:
        request->ifr_flags = (short)interface->flags;
        return 0;
    case SIOCGIFMTU:
        request->ifr_mtu = (int)interface->mtu;
        return 0;
    case SIOCGIFMETRIC:
        request->ifr_metric = 0;
        return 0;
    case SIOCGIFTXQLEN:
        request->ifr_qlen = TRANSMIT_QUEUE_LENGTH;
        return 0;
    case SIOCGIFMAP:
        request->ifr_map = (struct ifmap){0};
        return 0;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
        set_address(request, interface->v4.address);
        return 0;
    case SIOCGIFNETMASK:
        set_address(request, netmask_of(interface));
        return 0;
    case SIOCGIFBRDADDR:
        set_address(request, interface_broadcast(interface));
        return 0;
    case SIOCGIFHWADDR:
        request->ifr_hwaddr = (struct sockaddr){.sa_family = interface->hardware_type};
        memcpy(request->ifr_hwaddr.sa_data, interface->hardware_address, HARDWARE_ADDRESS_SIZE);
        return 0;
    case SIOCETHTOOL:
        return -EOPNOTSUPP; /* It has no driver to ask. */
    default:
        return -EPERM; /* The rest change an interface. */
    }
}

long interface_control(unsigned command, guest_ptr argument) {
    if (command == SIOCGIFCONF) {
        return list_interfaces(argument);
    }
    if (command < SIOCGIFNAME || command > SIOCSIFMAP) {
        return -ENOTTY;
    }
    struct ifreq request;
    if (copy_in(&request, argument, sizeof request) < 0) {
        return -EFAULT;
    }
    const struct interface *interface = command == SIOCGIFNAME ? interface_at(request.ifr_ifindex)
                                                               : interface_named(request.ifr_name);
    long result = interface ? answer(command, interface, &request) : -ENODEV;
    return result < 0 ? result : copy_out(argument, &request, sizeof request);
}
