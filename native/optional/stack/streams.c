/* TCP connections, with the results and the events of a non-blocking socket of Linux's. */
#include "optional/stack/stack.h"

#include <errno.h>
#include <lwip/priv/tcp_priv.h>

enum {
    OWNER_SLOT = 0, /* of a connection's extension arguments */
    FIRST_TIMEOUT_TICKS = 500 / TCP_SLOW_INTERVAL,
    SMALLEST_PEAK_WINDOW = 2 * 536,
    SEGMENTS_PER_SEND = 512, /* kept free in the queue, of which one send takes a part */
};

static void fail_stream(struct stack_socket *socket, int error) {
    socket->error = socket->error ? socket->error : error;
    socket_raise(socket, EPOLLIN | EPOLLOUT | EPOLLHUP | EPOLLERR);
}

/* Takes over a chain of buffers, whose total sizes mean nothing from here on. */
static err_t on_data(void *argument, struct tcp_pcb *pcb, struct pbuf *data, err_t error) {
    struct stack_socket *socket = argument;
    struct stream *stream = &socket->stream;
    (void)pcb;
    (void)error;
    if (!data) {
        stream->received_end = true;
        socket_raise(socket, EPOLLIN | EPOLLRDHUP);
        return ERR_OK;
    }
    *(stream->first ? &stream->last->next : &stream->first) = data;
    for (stream->last = data; stream->last->next;) {
        stream->last = stream->last->next;
    }
    socket_raise(socket, EPOLLIN);
    return ERR_OK;
}

static err_t on_acknowledged(void *argument, struct tcp_pcb *pcb, u16_t size) {
    struct stack_socket *socket = argument;
    (void)pcb;
    (void)size;
    if (socket->stream.wants_room) {
        socket->stream.wants_room = false;
        socket_raise(socket, EPOLLOUT);
    }
    return ERR_OK;
}

static void on_error(void *argument, err_t error) {
    struct stack_socket *socket = argument;
    if (error == ERR_CLSD) {
        return; /* Both sides have finished. */
    }
    if (!socket->stream.is_established) {
        fail_stream(socket, error == ERR_RST ? -ECONNREFUSED : -ETIMEDOUT);
    } else if (socket->stream.received_end) {
        fail_stream(socket, -EPIPE);
    } else {
        fail_stream(socket, error == ERR_RST ? -ECONNRESET : -ETIMEDOUT);
    }
}

/* The one notice that comes however a connection ends. */
static void on_destroyed(u8_t slot, void *owner) {
    struct stack_socket *socket = owner;
    (void)slot;
    if (socket) {
        socket->stream.pcb = NULL;
    }
}

static void set_owner(struct tcp_pcb *pcb, struct stack_socket *socket) {
    static const struct tcp_ext_arg_callbacks callbacks = {.destroy = on_destroyed};
    tcp_ext_arg_set_callbacks(pcb, OWNER_SLOT, &callbacks);
    tcp_ext_arg_set(pcb, OWNER_SLOT, socket);
    tcp_arg(pcb, socket);
    pcb->recv = socket ? on_data : NULL;
    pcb->sent = socket ? on_acknowledged : NULL;
    pcb->errf = socket ? on_error : NULL;
}

struct stack_socket *stream_adopt(struct tcp_pcb *pcb) {
    struct stack_socket *socket = socket_create(SOCKET_STREAM);
    if (socket) {
        socket->stream.pcb = pcb;
        set_owner(pcb, socket);
        tcp_nagle_disable(pcb); /* Rings batch already. */
    }
    return socket;
}

void stream_establish(struct stack_socket *socket) {
    socket->stream.is_established = true;
    /* lwIP starts from three seconds, and takes many round trips to come down. */
    socket->stream.pcb->rto = FIRST_TIMEOUT_TICKS;
    socket->stream.pcb->sv = FIRST_TIMEOUT_TICKS;
    socket_raise(socket, EPOLLOUT);
}

static err_t on_connected(void *argument, struct tcp_pcb *pcb, err_t error) {
    (void)pcb;
    (void)error;
    stream_establish(argument);
    return ERR_OK;
}

int stream_open(const struct address *peer, enum net_event event, uint32_t index) {
    struct address own;
    if (!stack_link->source_for(peer, &own)) {
        return -ENETUNREACH;
    }
    struct tcp_pcb *pcb = tcp_new();
    if (!pcb) {
        return -ENOBUFS;
    }
    struct stack_socket *socket = stream_adopt(pcb);
    if (!socket) {
        tcp_close(pcb);
        return -ENOBUFS;
    }
    pcb->local_ip = lwip_address(&own);
    socket_watch(socket, (struct event_tag){event, index});
    return socket_id(socket);
}

int stream_connect(int id, const struct address *peer) {
    struct stack_socket *socket = socket_at(id);
    struct tcp_pcb *pcb = socket->stream.pcb;
    if (socket->stream.is_established || !pcb) {
        return socket->stream.is_established ? 0 : socket->error;
    }
    if (pcb->state != CLOSED) {
        return -EINPROGRESS;
    }
    ip_addr_t address = lwip_address(peer);
    timers_arm();
    return tcp_connect(pcb, &address, peer->port, on_connected) == ERR_OK ? -EINPROGRESS
                                                                          : -EADDRNOTAVAIL;
}

static void drop_first(struct stream *stream) {
    struct pbuf *first = stream->first;
    stream->first = first->next;
    first->next = NULL;
    pbuf_free(first);
}

size_t stream_peek(const struct stack_socket *socket, struct span space) {
    size_t done = 0;
    size_t offset = socket->stream.offset;
    for (const struct pbuf *part = socket->stream.first; part && done < space.size;
         part = part->next) {
        size_t size = LWIP_MIN(part->len - offset, space.size - done);
        memcpy(space.bytes + done, (const char *)part->payload + offset, size);
        done += size;
        offset = 0;
    }
    return done;
}

size_t stream_unread(const struct stack_socket *socket) {
    size_t size = 0;
    for (const struct pbuf *part = socket->stream.first; part; part = part->next) {
        size += part->len;
    }
    return size - socket->stream.offset;
}

void stream_consume(struct stack_socket *socket, size_t size) {
    struct stream *stream = &socket->stream;
    for (stream->offset += size; stream->first && stream->offset >= stream->first->len;) {
        stream->offset -= stream->first->len;
        drop_first(stream);
    }
    for (size_t part; stream->pcb && size > 0; size -= part) {
        part = LWIP_MIN(size, UINT16_MAX);
        tcp_recved(stream->pcb, (u16_t)part);
    }
}

long stream_receive(struct stack_socket *socket, struct span space) {
    size_t done = stream_peek(socket, space);
    stream_consume(socket, done);
    if (done > 0 || socket->stream.received_end) {
        return (long)done;
    }
    return socket->error ? socket->error : -EAGAIN;
}

size_t stream_room(struct stack_socket *socket) {
    const struct tcp_pcb *pcb = socket->stream.pcb;
    bool has_room = pcb && tcp_sndqueuelen(pcb) < TCP_SND_QUEUELEN - SEGMENTS_PER_SEND;
    size_t room =
        has_room ? LWIP_MIN(tcp_sndbuf(pcb), (size_t)pcb->mss * SEGMENTS_PER_SEND / 4) : 0;
    socket->stream.wants_room |= room == 0;
    return room;
}

/* lwIP asserts that segments never get smaller, which they would as a tiny window opens. */
static void keep_segment_size(struct tcp_pcb *pcb) {
    pcb->snd_wnd_max = LWIP_MAX(pcb->snd_wnd_max, SMALLEST_PEAK_WINDOW);
}

long stream_send(struct stack_socket *socket, struct span data) {
    if (!socket->stream.pcb) {
        return socket->error ? socket->error : -EPIPE;
    }
    keep_segment_size(socket->stream.pcb);
    size_t room = stream_room(socket);
    size_t size = LWIP_MIN(data.size, room);
    if (size == 0) {
        return -EAGAIN;
    }
    err_t error = tcp_write(socket->stream.pcb, data.bytes, (u16_t)size, TCP_WRITE_FLAG_COPY);
    if (error != ERR_OK) {
        return error == ERR_MEM ? -ENOBUFS : -EPIPE;
    }
    tcp_output(socket->stream.pcb);
    timers_arm();
    return (long)size;
}

/*
 * lwIP would put the FIN on the last segment of data. If it then splits that segment to fit the
 * peer's window, it leaves the FIN on both parts, and the peer takes the first for the stream's
 * end.
 */
err_t stream_queue_end(struct tcp_pcb *pcb) {
    return tcp_enqueue_flags(pcb, TCP_FIN);
}

void stream_finish_sending(int id) {
    struct tcp_pcb *pcb = socket_at(id)->stream.pcb;
    if (pcb) {
        tcp_shutdown(pcb, 0, 1);
        timers_arm();
    }
}

/* Returns its connection, if there still is one. */
static struct tcp_pcb *dissolve(struct stack_socket *socket) {
    struct tcp_pcb *pcb = socket->stream.pcb;
    if (pcb) {
        set_owner(pcb, NULL);
    }
    while (socket->stream.first) {
        drop_first(&socket->stream);
    }
    socket_destroy(socket);
    timers_arm();
    return pcb;
}

/* As in Linux, data that was not read makes it a reset. */
void stream_close(struct stack_socket *socket) {
    struct tcp_pcb *pcb = dissolve(socket);
    if (pcb && tcp_close(pcb) != ERR_OK) {
        tcp_abort(pcb);
    }
}

void stream_reset(struct stack_socket *socket) {
    struct tcp_pcb *pcb = dissolve(socket);
    if (pcb) {
        tcp_abandon(pcb, pcb->state != CLOSED);
    }
}

void streams_handle_failure(const struct ip_packet *quoted, int error) {
    for (struct tcp_pcb *pcb = tcp_active_pcbs; pcb; pcb = pcb->next) {
        struct address peer = address_from_lwip(&pcb->remote_ip, pcb->remote_port);
        if (pcb->state == SYN_SENT && pcb->local_port == quoted->source.port &&
            address_same(&peer, &quoted->destination)) {
            fail_stream(pcb->callback_arg, -error);
            tcp_abandon(pcb, 0);
            return;
        }
    }
}

struct backlog streams_backlog(void) {
    struct backlog backlog = {0};
    for (const struct tcp_pcb *pcb = tcp_active_pcbs; pcb; pcb = pcb->next) {
        uint32_t bytes = pcb->state >= ESTABLISHED ? pcb->snd_lbb - pcb->lastack : 0;
        backlog.bytes += bytes;
        if (bytes > 0 && !pcb->callback_arg) {
            backlog.closed_connections++;
        }
    }
    return backlog;
}

void streams_reset_all(void) {
    while (tcp_active_pcbs) {
        /* A peer that has had the end may still be reading, and a reset would cost it the rest. */
        tcp_abandon(tcp_active_pcbs, tcp_active_pcbs->state != FIN_WAIT_2);
    }
}
