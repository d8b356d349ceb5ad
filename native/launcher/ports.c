/* Published ports are bound before anything starts, so net never needs socket, bind or listen. */
#include "launcher/launcher.h"

#include "confine/fail.h"
#include "services/net/host_address.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

static const char *hint_for(int error) {
    switch (error) {
    case EADDRINUSE:
        return "stop what listens there, or publish another host port";
    case EACCES:
        return "ports below 1024 need root: publish a higher host port";
    default:
        return "publish an address that this host has";
    }
}

static void enable(int fd, int level, int option) {
    int on = 1;
    must(setsockopt(fd, level, option, &on, sizeof on), "set an option on a published port");
}

int port_bind(const struct plan_port *port) {
    union host_address address;
    socklen_t size = host_address_from(&port->host_address, &address);
    bool is_v4 = address.any.sa_family == AF_INET;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        enable(fd, SOL_SOCKET, SO_REUSEADDR);
        enable(fd, IPPROTO_TCP, TCP_NODELAY); /* Rings batch already. Connections inherit this. */
    }
    if (fd >= 0 && !is_v4) {
        enable(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    }
    if (fd < 0 || bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0) {
        fail(hint_for(errno), "cannot publish %s%s%s:%u: %s (%s)", is_v4 ? "" : "[",
             port->host_address_text, is_v4 ? "" : "]", port->host_address.port, strerror(errno),
             port->origin);
    }
    return fd;
}
