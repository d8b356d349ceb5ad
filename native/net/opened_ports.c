/*
 * A container's ports are published as the program listens on them. The manager binds them, and
 * decides which may be bound: see liteshield/oci/port_binder.py. It answers at once, so net waits.
 */
#include "net/opened_ports.h"

#include "lib/service/report.h"
#include "lib/service/service.h"
#include "net/ports.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    VACANT_PORT = 1 << 16 /* It is no port, and does not end the guest's list as 0 would. */
};

struct bind_request {
    struct address address;
    uint8_t datagrams;
    uint8_t padding;
};

/* The plan as net sees it. A vacant entry has the port 0. */
static struct plan own;

void opened_ports_setup(void) {
    if (plan->container.binder_fd >= 0) {
        own = *plan;
        plan = &own;
    }
}

/* Returns the socket or -errno. */
static int ask_binder(const struct bind_request *request) {
    unsigned char error;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr reply = {
        .msg_iov = &(struct iovec){&error, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    if (write(own.container.binder_fd, request, sizeof *request) < 0 ||
        recvmsg(own.container.binder_fd, &reply, 0) != 1) {
        return -EIO;
    }
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&reply);
    if (!rights) {
        return error ? -error : -EMFILE;
    }
    int fd;
    memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    return fd;
}

static bool is_open_at(uint32_t index, enum protocol protocol, const struct address *address) {
    const struct plan_port *port = &own.ports[index];
    return port->port && port->protocol == protocol && address_same(&port->host_address, address);
}

void opened_ports_sweep(void) {
    for (uint32_t index = 0; index < own.port_count; index++) {
        uint16_t port = own.ports[index].port;
        if (port && atomic_load(&shared->published[index].released_port) == port) {
            port_close(index);
            own.ports[index].port = 0;
            shared->published[index].port = VACANT_PORT;
        }
    }
}

static void fill(uint32_t index, enum protocol protocol, const struct address *address) {
    own.ports[index] = (struct plan_port){
        .protocol = protocol,
        .host_address_text = "",
        .host_address = *address,
        .port = address->port,
        .origin = "",
    };
    if (index == own.port_count) {
        own.port_count++;
    }
    struct published_port *entry = &shared->published[index];
    entry->datagrams = protocol == PROTOCOL_UDP;
    entry->opened_at = *address;
    atomic_store(&entry->listener, 0);
    atomic_store(&entry->released_port, 0); /* It releases the above to whoever sees the port. */
    entry->port = address->port;
}

int opened_ports_open(enum protocol protocol, const struct address *address) {
    if (plan != &own) {
        return -EPERM;
    }
    opened_ports_sweep();
    uint32_t vacant = (uint32_t)own.port_count;
    for (uint32_t index = 0; index < own.port_count; index++) {
        if (is_open_at(index, protocol, address)) {
            return 0;
        }
        vacant = own.ports[index].port ? vacant : index;
    }
    if (vacant == MAX_PUBLISHED) {
        return -ENOSPC;
    }
    int socket = ask_binder(&(struct bind_request){*address, protocol == PROTOCOL_UDP, 0});
    if (socket == -EACCES) {
        report_send(&(struct report_details){.kind = REPORT_LOW_PORT, .detail = address->port});
    }
    if (socket < 0) {
        return socket;
    }
    fill(vacant, protocol, address);
    port_open(vacant, socket);
    return 0;
}
