#include "lib/network/listeners.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/network/kernel_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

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
    must(socket_set(fd, level, option, 1), "set an option on a published port");
}

static void set_options(int fd, bool is_tcp, bool is_v4) {
    if (is_tcp) {
        if (!plan_switches(plan)) {
            socket_tune_for_relay(fd);
        }
    } else {
        /* A reply must come from the address that the client wrote to. */
        enable(fd, is_v4 ? IPPROTO_IP : IPPROTO_IPV6, is_v4 ? IP_PKTINFO : IPV6_RECVPKTINFO);
    }
}

static void set_binding_options(int fd, bool is_tcp, bool is_v4) {
    if (is_tcp) {
        enable(fd, SOL_SOCKET, SO_REUSEADDR);
    }
    if (!is_v4) {
        enable(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    }
}

static int port_bind(const struct plan_port *port) {
    union host_address address;
    socklen_t size = host_address_from(&port->host_address, &address);
    bool is_v4 = address.any.sa_family == AF_INET;
    bool is_tcp = port->protocol == PROTOCOL_TCP;
    int fd = socket(address.any.sa_family, (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        set_options(fd, is_tcp, is_v4);
        set_binding_options(fd, is_tcp, is_v4);
    }
    if (fd < 0 || bind(fd, &address.any, size) < 0 || (is_tcp && listen(fd, SOMAXCONN) < 0)) {
        fail(hint_for(errno), "cannot publish %s%s%s:%u%s: %s (%s)", is_v4 ? "" : "[",
             port->host_address_text, is_v4 ? "" : "]", port->host_address.port,
             is_tcp ? "" : "/udp", strerror(errno), port->origin);
    }
    return fd;
}

static int port_listener(size_t index) {
    const struct plan_port *port = &plan->ports[index];
    if (index >= plan->held_port_count) {
        return port_bind(port);
    }
    int fd = plan->held_ports[index].listener_fd;
    set_options(fd, port->protocol == PROTOCOL_TCP, address_is_v4(&port->host_address));
    return fd;
}

/* Whoever can enter the directory reaches every port of every workload. */
static int open_peers_directory(const char *path) {
    struct stat status;
    int fd = open(path, O_PATH | O_DIRECTORY);
    if (fd < 0 || fstat(fd, &status) < 0) {
        fail(NULL, "cannot open the peer sockets' directory %s: %s", path, strerror(errno));
    }
    if (status.st_mode & (S_IRWXG | S_IRWXO)) {
        fail("give it the mode 0700", "the peer sockets' directory %s is open to other users",
             path);
    }
    return fd;
}

static int peer_socket_bind(const struct plan_peer_socket *own) {
    AUTO_CLOSE int directory = open_peers_directory(own->directory);
    const char *name = plan_own_peer_socket(plan);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    /* The directory's own path may not fit. */
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory,
                   name);
    unlinkat(directory, name, 0); /* An earlier run leaves its socket behind. */
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(directory, name, 0666, 0) < 0 || listen(fd, SOMAXCONN) < 0) {
        fail(NULL, "cannot make the peer socket %s/%s: %s", own->directory, name, strerror(errno));
    }
    return fd;
}

void listeners_open(struct net_setup *net) {
    for (size_t i = 0; i < plan->port_count; i++) {
        net->listeners[i] = plan->tap.name ? -1 : port_listener(i);
    }
    net->peer_socket_fd = plan->peer_socket.name && !plan->peer_socket.joins
                              ? peer_socket_bind(&plan->peer_socket)
                              : -1;
    if (plan_has_egress(plan)) {
        host_names_read(&net->names);
    }
    if (plan->container.is_set) {
        host_names_adapt_to_container(&net->names, &plan->container);
    } else if (plan->tap.name_server_count > 0) {
        net->names.search_count = 0;
    }
    if (plan->tap.name_server_count > 0) {
        memcpy(net->names.servers, plan->tap.name_servers, sizeof plan->tap.name_servers);
        net->names.server_count = plan->tap.name_server_count;
    }
}
