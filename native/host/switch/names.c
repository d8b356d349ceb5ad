/*
 * getsockname and getpeername, which show a host socket under the addresses that the workload
 * knows. This is for compatibility: the real ones are no secret from whoever holds the socket.
 */
#include "host/switch/gateway.h"
#include "host/switch/hand_in.h"
#include "host/switch/netns.h"
#include "host/switch/socket_calls.h"
#include "host/switch/sockets.h"
#include "lib/confine/descriptors.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* By the port on the host. A connection that has lost its entry gets names that are derived. */
static struct names {
    uint64_t cookie;
    struct address own;
    struct address peer;
} connections[UINT16_MAX + 1];

void names_remember(int socket, const struct address *own, const struct address *peer) {
    uint16_t port = socket_own_address(socket).port;
    connections[port] = (struct names){socket_cookie(socket), *own, *peer};
    connections[port].own.port = own->port ? own->port : port;
}

/* The published port that a socket with this address on the host was accepted from, or NULL. */
static const struct plan_port *published_at(const struct address *real) {
    for (const struct plan_port *port = plan->ports; port < plan->ports + plan->port_count;
         port++) {
        const struct address *host = &port->host_address;
        if (port->protocol == PROTOCOL_TCP && host->port == real->port &&
            address_is_v4(host) == address_is_v4(real) &&
            (address_is_wildcard(host) || address_same(host, real))) {
            return port;
        }
    }
    return NULL;
}

/* Returns false if the kernel's answer will do. */
static bool find_own_name(int socket, const struct address *real, struct address *name) {
    const struct plan_port *published = published_at(real);
    const struct address *bound = published ? listener_name(socket) : NULL;
    bool v4 = address_is_v4(real);
    if (bound) {
        *name = *bound;
    } else if (published) {
        *name = address_is_loopback(real) ? address_loopback(v4) : address_of_workload(v4);
        name->port = published->port;
    } else {
        *name = address_at_port(address_of_workload(v4), real->port);
    }
    return real->port != 0;
}

static bool find_name(const struct call *call, int socket, struct address *name) {
    struct address real = socket_own_address(socket);
    const struct names *known = &connections[real.port];
    bool is_known = known->cookie == socket_cookie(socket);
    if (call->guest.nr == SYS_getsockname) {
        *name = known->own;
        return is_known || find_own_name(socket, &real, name);
    }
    union host_address peer;
    *name = known->peer;
    return is_known && getpeername(socket, &peer.any, &(socklen_t){sizeof peer}) == 0;
}

/*
 * Containers can share a user namespace, so theirs is written through a file, which stays with its
 * process if the ID goes to another. In a sandbox an ID can only go to the same workload.
 */
static bool write_at(const struct call *call, int memory, uint64_t guest_pointer, void *bytes,
                     size_t size) {
    struct iovec own = {bytes, size};
    struct iovec guest = {(void *)guest_pointer, size};
    ssize_t written = workload_is_fenced ? process_vm_writev(call->thread, &own, 1, &guest, 1, 0)
                                         : pwrite(memory, bytes, size, (off_t)guest_pointer);
    return written == (ssize_t)size;
}

long take_name_query(const struct call *call, const struct guest_socket *socket) {
    struct address name;
    if (!hands_in_sockets || socket->netns != NETNS_HOST || socket->protocol != IPPROTO_TCP ||
        !find_name(call, socket->fd, &name)) {
        return CALL_CONTINUES;
    }
    AUTO_CLOSE int memory = workload_is_fenced ? -1 : call_open(call, "mem", O_WRONLY);
    int room;
    if ((memory < 0 && !workload_is_fenced) ||
        call_read(call, call->guest.args[2], &room, sizeof room) < 0 || room < 0) {
        return CALL_CONTINUES;
    }
    union host_address host;
    socklen_t size = address_for_family(&name, socket->family, &host);
    size_t part = (socklen_t)room < size ? (size_t)room : size;
    bool is_written = write_at(call, memory, call->guest.args[1], &host, part) &&
                      write_at(call, memory, call->guest.args[2], &size, sizeof size);
    return is_written ? 0 : -EFAULT;
}
