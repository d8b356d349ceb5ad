/* Published TCP ports. A client is a socket from its handshake on, so it can send while it waits.
 */
#include "optional/stack/stack.h"

#include <errno.h>
#include <lwip/tcp.h>

enum {
    MAX_WAITING_CLIENTS = 4096
};

static err_t on_client(void *argument, struct tcp_pcb *pcb, err_t error) {
    struct stack_socket *socket = argument;
    struct listener *listener = &socket->listener;
    bool has_room = error == ERR_OK && listener->client_count < MAX_WAITING_CLIENTS;
    struct stack_socket *client = has_room ? stream_adopt(pcb) : NULL;
    if (!client) {
        return ERR_MEM; /* lwIP resets it. */
    }
    stream_establish(client);
    client->stream.peer = address_from_lwip(&pcb->remote_ip, pcb->remote_port);
    if (listener->client_count > 0) {
        listener->last_client->stream.next_client = client;
    } else {
        listener->first_client = client;
    }
    listener->client_count++;
    listener->last_client = client;
    socket_raise(socket, EPOLLIN);
    return ERR_OK;
}

int listener_open(const struct address *own, uint32_t port_index) {
    ip_addr_t address = lwip_address(own);
    struct stack_socket *socket = socket_create(SOCKET_LISTENER);
    struct tcp_pcb *pcb = tcp_new_ip_type(IP_GET_TYPE(&address));
    if (!socket || !pcb) {
        return -ENOMEM;
    }
    if (tcp_bind(pcb, &address, own->port) != ERR_OK) {
        return -EADDRINUSE;
    }
    socket->listener.pcb = tcp_listen(pcb);
    if (!socket->listener.pcb) {
        return -ENOMEM;
    }
    tcp_arg(socket->listener.pcb, socket);
    tcp_accept(socket->listener.pcb, on_client);
    socket_watch(socket, (struct event_tag){NET_EVENT_CLIENT, port_index});
    return socket_id(socket);
}

static struct stack_socket *take_client(struct listener *listener) {
    if (listener->client_count == 0) {
        return NULL;
    }
    struct stack_socket *client = listener->first_client;
    listener->first_client = client->stream.next_client;
    listener->client_count--;
    return client;
}

int listener_accept(int id, uint32_t index, struct address *peer) {
    struct stack_socket *client = take_client(&socket_at(id)->listener);
    if (!client) {
        return -EAGAIN;
    }
    *peer = client->stream.peer;
    socket_watch(client, (struct event_tag){NET_EVENT_CONNECTION, index});
    return socket_id(client);
}

void listener_close(struct stack_socket *socket) {
    for (struct stack_socket *client; (client = take_client(&socket->listener));) {
        stream_reset(client);
    }
    tcp_close(socket->listener.pcb);
    socket_destroy(socket);
}
