/* Published ports are bound before anything starts, so net never needs socket, bind or listen. */
#include "launcher/launcher.h"

#include "confine/fail.h"

#include <arpa/inet.h>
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
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port->host_port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port->host_port)};
    bool is_v4 = inet_pton(AF_INET, port->host_address, &v4.sin_addr) == 1;
    if (!is_v4 && inet_pton(AF_INET6, port->host_address, &v6.sin6_addr) != 1) {
        fail(NULL, "\"%s\" is not an address (%s)", port->host_address, port->origin);
    }
    int fd = socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        enable(fd, SOL_SOCKET, SO_REUSEADDR);
        enable(fd, IPPROTO_TCP, TCP_NODELAY); /* Rings batch already. Connections inherit this. */
    }
    if (fd >= 0 && !is_v4) {
        enable(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    }
    const struct sockaddr *address = is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6;
    if (fd < 0 || bind(fd, address, is_v4 ? sizeof v4 : sizeof v6) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        fail(hint_for(errno), "cannot publish %s%s%s:%u: %s (%s)", is_v4 ? "" : "[",
             port->host_address, is_v4 ? "" : "]", port->host_port, strerror(errno), port->origin);
    }
    return fd;
}
