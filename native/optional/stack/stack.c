/* Runs lwIP inside an epoll loop, and presents it as net's backend. */
#include "optional/stack/stack.h"

#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/network/clock.h"
#include "net/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <lwip/init.h>
#include <lwip/priv/tcp_priv.h>
#include <sched.h>
#include <sys/socket.h>

enum {
    FINISH_BATCH = 16,
    FINISH_MILLIS = 1000,
};

const struct link *stack_link;
struct netif stack_interface;
int link_fd = -1;

void stack_setup(const struct link *link, int fd) {
    stack_link = link;
    link_fd = fd;
    events_must_watch(fd, EPOLLIN, (struct event_tag){.source = NET_EVENT_LINK});
    heap_setup();
    sockets_setup();
    lwip_init();
    netif_add_noaddr(&stack_interface, NULL, link->initialize, netif_input);
    netif_set_default(&stack_interface);
    netif_set_link_up(&stack_interface);
    netif_set_up(&stack_interface);
}

/* lwIP would turn away a new connection between the same ports, which Linux's clients do make. */
static void end_time_wait(const struct ip_packet *opening) {
    ip_addr_t peer = lwip_address(&opening->source);
    for (struct tcp_pcb *pcb = tcp_tw_pcbs; pcb; pcb = pcb->next) {
        if (pcb->remote_port == opening->source.port &&
            pcb->local_port == opening->destination.port && ip_addr_cmp(&pcb->remote_ip, &peer)) {
            tcp_abort(pcb);
            return;
        }
    }
}

void stack_input(struct span frame, const struct ip_packet *packet) {
    struct ip_packet quoted;
    int error = packet ? packet_failure(packet, &quoted) : 0;
    if (error && quoted.protocol == IP_PROTO_TCP) {
        streams_handle_failure(&quoted, error);
    } else if (error && quoted.protocol == IP_PROTO_UDP) {
        datagrams_handle_failure(&quoted, error);
    } else if (packet && packet_opens_connection(packet)) {
        end_time_wait(packet);
    }
    struct pbuf *copy = pbuf_alloc(PBUF_RAW, (u16_t)frame.size, PBUF_RAM);
    if (!copy) {
        return;
    }
    memcpy(copy->payload, frame.bytes, copy->len);
    if (netif_input(copy, &stack_interface) != ERR_OK) {
        pbuf_free(copy);
    }
    timers_arm();
}

static bool flush(void) {
    return !stack_link->flush || stack_link->flush();
}

int stack_wait(struct epoll_event *events, int capacity, int timeout) {
    timeout = events_sooner(timeout, timers_serve());
    flush();
    int count = epoll_wait(event_set, events, capacity / 2, sockets_have_events() ? 0 : timeout);
    count = LWIP_MAX(count, 0);
    for (int i = 0; i < count; i++) {
        if (event_tag_of(&events[i]).source == NET_EVENT_LINK && events[i].events != EPOLLOUT) {
            stack_link->receive();
        }
    }
    return count + sockets_take_events(events + count, capacity - count);
}

/* The last packets, which may be datagrams or resets, still have to cross the link. */
static void stack_finish(void) {
    streams_reset_all();
    for (int64_t give_up = now_millis() + FINISH_MILLIS; !flush() && now_millis() < give_up;) {
        struct epoll_event ignored[FINISH_BATCH];
        stack_wait(ignored, FINISH_BATCH, FINISH_MILLIS);
    }
}

static int stack_listen(uint32_t port_index, int bound_socket) {
    (void)bound_socket; /* It is the NAT service's, if there is one. */
    const struct plan_port *port = &plan->ports[port_index];
    struct address own = stack_link->published_address(port_index);
    int id = port->protocol == PROTOCOL_TCP ? listener_open(&own, port_index)
                                            : datagrams_listen(&own, port_index);
    if (id < 0) {
        fail("publish another port", "cannot publish port %u: %s (%s)", port->host_address.port,
             strerror(-id), port->origin);
    }
    return id;
}

static long stack_receive(int id, struct span space) {
    struct address peer;
    struct address own;
    return socket_at(id)->kind == SOCKET_STREAM ? stream_receive(socket_at(id), space)
                                                : datagrams_receive_from(id, space, &peer, &own);
}

static long stack_send(int id, struct span data) {
    struct stack_socket *socket = socket_at(id);
    return socket->kind == SOCKET_STREAM ? stream_send(socket, data) : datagrams_send(socket, data);
}

static void stack_close(int id) {
    struct stack_socket *socket = socket_at(id);
    if (socket->kind == SOCKET_STREAM) {
        stream_reset(socket);
    } else if (socket->kind == SOCKET_LISTENER) {
        listener_close(socket);
    } else if (socket->kind == SOCKET_DATAGRAMS) {
        datagrams_close(socket);
    }
}

static void stack_close_in_order(int id) {
    stream_close(socket_at(id));
}

const struct net_backend *stack_start(const struct net_setup *setup) {
    static const struct net_backend backend = {
        .listen = stack_listen,
        .accept = listener_accept,
        .open_stream = stream_open,
        .connect = stream_connect,
        .open_datagrams = datagrams_open,
        .receive_from = datagrams_receive_from,
        .send_to = datagrams_send_to,
        .receive = stack_receive,
        .send = stack_send,
        .finish_sending = stream_finish_sending,
        .close = stack_close,
        .close_in_order = stack_close_in_order,
        .wait = stack_wait,
        .backlog = streams_backlog,
        .finish = stack_finish,
    };
    if (layers.has_namespaces) {
        must(unshare(CLONE_NEWNET), "create net's network namespace");
    }
    tap_mtu = setup->link_mtu;
    stack_setup(plan->tap.name ? &tap_link : &nat_link, setup->link_fd);
    return &backend;
}
