/* UDP sockets. One that has something queued stays ready, as with level-triggered epoll. */
#include "optional/stack/stack.h"

#include <errno.h>
#include <lwip/udp.h>

enum {
    MAX_QUEUED_BYTES = 512 * 1024,
    FIRST_RANDOM_PORT = 32768,
    BIND_ATTEMPTS = 64,
};

struct datagram {
    struct datagram *next;
    struct address peer;
    struct address own;
    size_t size;
    char bytes[];
};

static void on_datagram(void *argument, struct udp_pcb *pcb, struct pbuf *data,
                        const ip_addr_t *peer, u16_t port) {
    struct stack_socket *socket = argument;
    struct datagrams *queue = &socket->datagrams;
    size_t size = sizeof(struct datagram) + data->tot_len;
    const ip_addr_t *own = ip_current_dest_addr();
    bool is_broadcast = !ip_addr_isany(&pcb->local_ip) && !ip_addr_cmp(own, &pcb->local_ip);
    bool is_wanted = !is_broadcast && queue->queued_bytes < MAX_QUEUED_BYTES;
    struct datagram *datagram = is_wanted ? mem_malloc(size) : NULL;
    if (datagram) {
        *datagram = (struct datagram){.peer = address_from_lwip(peer, port),
                                      .own = address_from_lwip(own, 0),
                                      .size = data->tot_len};
        pbuf_copy_partial(data, datagram->bytes, data->tot_len, 0);
        *(queue->first ? &queue->last->next : &queue->first) = datagram;
        queue->last = datagram;
        queue->queued_bytes += size;
        socket_raise(socket, EPOLLIN);
    }
    pbuf_free(data);
}

static int open_at(const struct address *own, struct event_tag tag) {
    ip_addr_t address = lwip_address(own);
    struct udp_pcb *pcb = udp_new_ip_type(IP_GET_TYPE(&address));
    if (!pcb) {
        return -ENOBUFS;
    }
    bool is_bound = udp_bind(pcb, &address, own->port) == ERR_OK;
    struct stack_socket *socket = is_bound ? socket_create(SOCKET_DATAGRAMS) : NULL;
    if (!socket) {
        udp_remove(pcb);
        return is_bound ? -ENOBUFS : -EADDRINUSE;
    }
    socket->datagrams.pcb = pcb;
    udp_recv(pcb, on_datagram, socket);
    socket_watch(socket, tag);
    return socket_id(socket);
}

int datagrams_listen(const struct address *own, uint32_t port_index) {
    return open_at(own, (struct event_tag){NET_EVENT_DATAGRAM, port_index});
}

static bool is_taken(uint16_t port) {
    const struct udp_pcb *pcb = udp_pcbs;
    while (pcb && pcb->local_port != port) {
        pcb = pcb->next;
    }
    return pcb != NULL;
}

/* lwIP would count upwards, and a name server's reply must be hard to forge. */
static uint16_t random_port(void) {
    for (int attempt = 0; attempt < BIND_ATTEMPTS; attempt++) {
        uint16_t port = (uint16_t)(random_number() | FIRST_RANDOM_PORT);
        if (!is_taken(port)) {
            return port;
        }
    }
    return 0;
}

int datagrams_open(const struct address *peer, enum net_event event, uint32_t index) {
    struct address own;
    if (!stack_link->source_for(peer, &own)) {
        return -ENETUNREACH;
    }
    own.port = random_port();
    int id = own.port ? open_at(&own, (struct event_tag){event, index}) : -EADDRNOTAVAIL;
    if (id >= 0) {
        ip_addr_t address = lwip_address(peer);
        socket_at(id)->datagrams.own = own;
        udp_connect(socket_at(id)->datagrams.pcb, &address, peer->port);
    }
    return id;
}

static void drop_first(struct datagrams *queue) {
    struct datagram *first = queue->first;
    queue->first = first->next;
    queue->queued_bytes -= sizeof *first + first->size;
    mem_free(first);
}

long datagrams_receive_from(int id, struct span space, struct address *peer, struct address *own) {
    struct stack_socket *socket = socket_at(id);
    const struct datagram *first = socket->datagrams.first;
    long result = socket->error ? socket->error : -EAGAIN;
    if (first && !socket->error) {
        result = (long)LWIP_MIN(first->size, space.size);
        memcpy(space.bytes, first->bytes, (size_t)result);
        *peer = first->peer;
        *own = first->own;
        drop_first(&socket->datagrams);
    }
    socket->error = 0;
    socket_raise(socket, socket->datagrams.first ? EPOLLIN : 0);
    return result;
}

long datagrams_send_to(int id, struct span data, const struct address *peer,
                       const struct address *own) {
    size_t headers = UDP_HLEN + (address_is_v4(peer) ? IP_HLEN : IP6_HLEN);
    if (data.size > UINT16_MAX - headers) {
        return -EMSGSIZE;
    }
    struct pbuf *packet = pbuf_alloc(PBUF_TRANSPORT, (u16_t)data.size, PBUF_RAM);
    if (!packet) {
        return -ENOBUFS;
    }
    memcpy(packet->payload, data.bytes, data.size);
    ip_addr_t from = lwip_address(own);
    ip_addr_t to = lwip_address(peer);
    err_t error = udp_sendto_if_src(socket_at(id)->datagrams.pcb, packet, &to, peer->port,
                                    &stack_interface, &from);
    pbuf_free(packet);
    if (error != ERR_OK) {
        return error == ERR_RTE ? -ENETUNREACH : -ENOBUFS;
    }
    return (long)data.size;
}

static struct address peer_of_flow(const struct udp_pcb *pcb) {
    return address_from_lwip(&pcb->remote_ip, pcb->remote_port);
}

long datagrams_send(struct stack_socket *socket, struct span data) {
    struct address peer = peer_of_flow(socket->datagrams.pcb);
    return datagrams_send_to(socket_id(socket), data, &peer, &socket->datagrams.own);
}

void datagrams_close(struct stack_socket *socket) {
    struct udp_pcb *pcb = socket->datagrams.pcb;
    if (stack_link == &nat_link && pcb->remote_port) {
        struct address peer = peer_of_flow(pcb); /* The NAT service closes its socket on this. */
        packet_send_failure(IP_PROTO_UDP, &peer, &socket->datagrams.own, ECONNREFUSED);
    }
    while (socket->datagrams.first) {
        drop_first(&socket->datagrams);
    }
    udp_remove(pcb);
    socket_destroy(socket);
}

void datagrams_handle_failure(const struct ip_packet *quoted, int error) {
    for (const struct udp_pcb *pcb = udp_pcbs; pcb; pcb = pcb->next) {
        struct address peer = peer_of_flow(pcb);
        if (pcb->remote_port && pcb->local_port == quoted->source.port &&
            address_same(&peer, &quoted->destination)) {
            struct stack_socket *socket = pcb->recv_arg;
            socket->error = -error;
            socket_raise(socket, EPOLLIN | EPOLLERR);
        }
    }
}
