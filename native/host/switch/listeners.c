/*
 * A listener on a published port is swapped for one on the host, which shares that port with the
 * socket that the launcher has bound. We keep the workload's own socket listening, and relay its
 * clients to the new one, so the port is still taken and reachable on the private loopback.
 */
#include "host/switch/connections.h"
#include "host/switch/gateway.h"
#include "host/switch/hand_in.h"
#include "host/switch/inward.h"
#include "host/switch/netns.h"
#include "host/switch/private_clients.h"
#include "host/switch/socket_calls.h"
#include "host/switch/sockets.h"
#include "host/switch/switch.h"
#include "lib/confine/descriptors.h"
#include "lib/network/backend.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_LISTENERS = 1024
};

static struct listener {
    bool is_active;
    int inner;
    uint32_t published;
    struct address name;
    uint64_t cookie; /* of the host's socket */
    /* An epoll set has a socket until its last holder closes it, and does not keep it open. */
    int witness;
    int witnessed_as;
} listeners[MAX_LISTENERS];

static size_t extent;

static void await_host(struct connection *connection) {
    int result = socket_conclude(connection->relay.outer.id, family_of(&connection->in.target));
    if (result == 0) {
        connection_start(connection);
    } else if (result != -EALREADY) {
        connection_abort(connection);
    }
}

/* The launcher's socket keeps the port bound, so nothing but the workload can be listening. */
static int dial_host(struct connection *connection, uint32_t index) {
    struct address target = plan->ports[listeners[index].published].host_address;
    bool v4 = address_is_v4(&target);
    struct address source = address_loopback(v4);
    connection->in.target =
        address_is_wildcard(&target) ? address_at_port(source, target.port) : target;
    connection->prepare = await_host;
    int fd = connection_adopt(connection, &connection->relay.outer,
                              netns_socket(NETNS_HOST, family_of(&target), SOCK_STREAM, 0));
    if (fd < 0) {
        return fd;
    }
    socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    socket_bind(fd, family_of(&target), &source);
    int result = socket_connect(fd, family_of(&target), &connection->in.target);
    return result == -EINPROGRESS ? 0 : result;
}

static bool is_local(const struct address *client) {
    return address_is_loopback(client) ||
           address_same_host(client, address_of_workload(address_is_v4(client)));
}

static const struct private_service way_to_host = {SWITCH_EVENT_PRIVATE_CLIENT, is_local,
                                                   dial_host};

static void forget(struct listener *listener) {
    events_control(EPOLL_CTL_DEL, listener->inner, 0, (struct event_tag){0});
    close(listener->inner);
    close(listener->witness);
    listener->is_active = false;
}

void listeners_sweep(uint16_t port) {
    for (struct listener *listener = listeners; listener < listeners + extent; listener++) {
        if (listener->is_active && listener->name.port == port &&
            !swap_set_has(listener->witness, listener->witnessed_as)) {
            forget(listener);
        }
    }
}

const struct address *listener_name(int socket) {
    uint64_t cookie = socket_cookie(socket);
    for (const struct listener *listener = listeners; listener < listeners + extent; listener++) {
        if (listener->is_active && listener->cookie == cookie) {
            return &listener->name;
        }
    }
    return NULL;
}

static bool is_handed_in(uint32_t published) {
    for (const struct listener *listener = listeners; listener < listeners + extent; listener++) {
        if (listener->is_active && listener->published == published) {
            return true;
        }
    }
    return false;
}

static bool can_serve(const struct guest_socket *socket, const struct address *name,
                      const struct plan_port *port) {
    bool takes_both = !address_is_v4(name) && address_is_wildcard(name) &&
                      socket_get(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY) == 0;
    return port->protocol == PROTOCOL_TCP && port->port == name->port &&
           (takes_both || address_is_v4(name) == address_is_v4(&port->host_address));
}

/*
 * One socket can listen at only one address of the host. The clients of the others come to it as if
 * from the loopback, which is honest only if they do, and never for the other workloads of a
 * composition. Returns an index into the plan's, or -1.
 */
static int choose_port(const struct guest_socket *socket, const struct address *name) {
    if (plan->peer_socket.name) {
        return -1;
    }
    int chosen = -1;
    bool is_remote = false;
    for (size_t i = 0; i < plan->port_count; i++) {
        bool faces_out = !address_is_loopback(&plan->ports[i].host_address);
        if (!can_serve(socket, name, &plan->ports[i])) {
            continue;
        }
        if (faces_out && is_remote) {
            return -1;
        }
        if (chosen < 0 || faces_out) {
            chosen = (int)i;
        }
        is_remote |= faces_out;
    }
    return chosen;
}

static int listen_on_host(const struct call *call, const struct guest_socket *socket,
                          uint32_t published) {
    const struct address *address = &plan->ports[published].host_address;
    int fresh = options_make_like(socket, NETNS_HOST);
    if (fresh < 0) {
        return fresh;
    }
    inward_share(published);
    socket_set(fresh, SOL_SOCKET, SO_REUSEADDR, 1);
    socket_set(fresh, SOL_SOCKET, SO_REUSEPORT, 1);
    if (socket->family == AF_INET6) {
        socket_set(fresh, IPPROTO_IPV6, IPV6_V6ONLY, !address_is_v4(address));
    }
    int error = socket_bind(fresh, socket->family, address);
    error = error ? error : call_make(call, fresh, NULL);
    if (error) {
        close(fresh);
        return error;
    }
    /* SO_REUSEADDR stays, or its closed connections would keep the port from the next launch. */
    socket_set(fresh, SOL_SOCKET, SO_REUSEPORT, socket_get(socket->fd, SOL_SOCKET, SO_REUSEPORT));
    return fresh;
}

static struct listener *find_vacancy(void) {
    struct listener *listener = listeners;
    while (listener < listeners + extent && listener->is_active) {
        listener++;
    }
    return listener < listeners + MAX_LISTENERS ? listener : NULL;
}

static int take_over(const struct call *call, const struct listener *listener, int fresh) {
    if (listener->inner < 0 || listener->witness < 0) {
        return -ENOBUFS;
    }
    if (epoll_ctl(listener->witness, EPOLL_CTL_ADD, fresh, &(struct epoll_event){0}) < 0 ||
        listen(listener->inner, SOMAXCONN) < 0) {
        return -errno;
    }
    int error =
        private_clients_watch(&way_to_host, listener->inner, (uint32_t)(listener - listeners));
    return error ? error : swap_socket(call, listener->inner, fresh);
}

static int replace_listener(const struct call *call, const struct guest_socket *socket,
                            uint32_t published, int fresh) {
    struct listener *listener = find_vacancy();
    if (!listener) {
        return -ENOBUFS;
    }
    if (listener == listeners + extent) {
        extent++;
    }
    *listener = (struct listener){.is_active = true,
                                  .inner = fcntl(socket->fd, F_DUPFD, 0),
                                  .published = published,
                                  .name = socket_own_address(socket->fd),
                                  .cookie = socket_cookie(fresh),
                                  .witness = epoll_create1(0),
                                  .witnessed_as = fresh};
    int error = take_over(call, listener, fresh);
    if (error) {
        forget(listener);
    } else {
        fcntl(listener->inner, F_SETFL, O_NONBLOCK);
    }
    return error;
}

/* Published ports that no listener on the host serves any more are relayed again. */
static int resume_relaying(uint16_t port) {
    int error = 0;
    for (uint32_t index = 0; index < plan->port_count && !error; index++) {
        const struct plan_port *published = &plan->ports[index];
        if (published->protocol == PROTOCOL_TCP && published->port == port &&
            !is_handed_in(index)) {
            error = inward_resume(index);
        }
    }
    return error;
}

int listener_hand_in(const struct call *call, const struct guest_socket *socket) {
    struct address name = socket_own_address(socket->fd);
    listeners_sweep(name.port);
    int published = choose_port(socket, &name);
    AUTO_CLOSE int fresh = published < 0 ? -1 : listen_on_host(call, socket, (uint32_t)published);
    if (fresh < 0) {
        int error = resume_relaying(name.port);
        return error ? error : 1;
    }
    int error = replace_listener(call, socket, (uint32_t)published, fresh);
    if (!error) {
        inward_retire((uint32_t)published);
    }
    return error;
}

void listeners_handle_client(uint32_t index) {
    const struct listener *listener = &listeners[index];
    listeners_sweep(listener->name.port);
    if (listener->is_active) {
        private_clients_accept(&way_to_host, listener->inner, index);
    }
}
