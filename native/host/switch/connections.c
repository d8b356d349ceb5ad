/* Bytes pass through one buffer. A connection's own memory is touched only if a write falls short.
 */
#include "host/switch/connections.h"

#include "lib/network/backend.h"
#include "lib/network/kernel_socket.h"
#include "lib/network/sites/site_check.h"
#include "lib/service/shared_files.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/param.h>

enum {
    MAX_CONNECTIONS = MAX_SITE_CHECKS,
    CHUNK_SIZE = 128 * 1024,
    PROBE_SECONDS = 70,
};

static struct connection connections[MAX_CONNECTIONS];
static char chunk[CHUNK_SIZE];
static struct {
    char to_peer[CHUNK_SIZE];
    char to_workload[CHUNK_SIZE];
} * leftovers; /* for each connection */
static bool workload_ended;

struct connection *connection_open(void) {
    int index = relay_free_index();
    if (index < 0) {
        return NULL;
    }
    connections[index] = (struct connection){.inner.id = -1};
    relay_open(&connections[index].relay, (uint32_t)index);
    return &connections[index];
}

struct connection *connection_next(const struct connection *previous) {
    const struct relay *next = relay_next(previous ? &previous->relay : NULL);
    return next ? &connections[next->index] : NULL;
}

static int watch(const struct connection *connection, const struct relay_socket *end,
                 int operation) {
    enum net_event source = end == &connection->inner ? NET_EVENT_INNER : NET_EVENT_CONNECTION;
    struct event_tag tag = {source, connection->relay.index};
    return events_control(operation, end->id, stream_events, tag);
}

int connection_adopt(struct connection *connection, struct relay_socket *end, int socket) {
    if (socket < 0) {
        return socket;
    }
    *end = (struct relay_socket){.id = socket};
    socket_reset_on_close(socket, true);
    socket_set(socket, IPPROTO_TCP, TCP_NODELAY, 1); /* The sender has grouped its bytes already. */
    int error = watch(connection, end, EPOLL_CTL_ADD);
    return error ? error : socket;
}

static void release(struct connection *connection, bool in_order) {
    relay_socket_close(&connection->inner, in_order);
    relay_close(&connection->relay, in_order);
}

void connection_abort(struct connection *connection) {
    release(connection, false);
}

/* ---- A socket as a relay's inner end ---- */

/* An end that has closed looks like one that has only finished sending, until it is probed. */
static void probe_when_idle(int socket) {
    socket_set(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS);
    socket_set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

/* Drops what has been sent. The rest leaves the shared buffer for the connection's own. */
static void keep_unsent(struct span *data, size_t sent, char *own_buffer) {
    bool is_shared = data->bytes == chunk;
    *data = (struct span){data->bytes + sent, data->size - sent};
    if (is_shared) {
        data->bytes = memcpy(own_buffer, data->bytes, data->size);
    }
}

/* Watching a socket anew brings up its events again. */
static void serve_later(uint32_t index) {
    watch(&connections[index], &connections[index].inner, EPOLL_CTL_MOD);
    watch(&connections[index], &connections[index].relay.outer, EPOLL_CTL_MOD);
}

static void send_to_workload(uint32_t index) {
    struct connection *connection = &connections[index];
    size_t sent = relay_socket_send(&connection->inner, connection->to_workload);
    keep_unsent(&connection->to_workload, sent, leftovers[index].to_workload);
}

static struct span inner_space(uint32_t index) {
    const struct relay_socket *inner = &connections[index].inner;
    return (struct span){chunk, inner->writable && !inner->error ? sizeof chunk : 0};
}

static void inner_publish(uint32_t index, size_t size) {
    connections[index].to_workload = (struct span){chunk, size};
    send_to_workload(index);
    if (connections[index].inner.error) {
        serve_later(index);
    }
}

static void inner_finish(uint32_t index, int error) {
    if (!error) {
        relay_socket_end(&connections[index].inner, false);
        probe_when_idle(connections[index].relay.outer.id);
    }
}

/* The kernel gives EPIPE once it has refused bytes that came after the workload's close. */
static enum inner_state state_of(const struct connection *connection) {
    int error = connection->inner.error;
    if (!connection->inner_has_ended) {
        return error ? INNER_ABORTED : INNER_OPEN;
    }
    if (error) {
        return error == -EPIPE ? INNER_CLOSED : INNER_ABORTED;
    }
    return workload_ended ? INNER_CLOSED : INNER_HALF_CLOSED;
}

static struct span inner_pending(uint32_t index) {
    struct connection *connection = &connections[index];
    if (!connection->to_peer.size && connection->inner.readable && !connection->inner_has_ended) {
        long size = relay_socket_receive(&connection->inner, (struct span){chunk, sizeof chunk});
        if (size > 0) {
            connection->to_peer = (struct span){chunk, (size_t)size};
        } else if (size == 0) {
            connection->inner_has_ended = true;
            probe_when_idle(connection->inner.id);
        }
        connection->relay.inner_state = state_of(connection);
    }
    return connection->to_peer;
}

static void inner_consume(uint32_t index, size_t size) {
    keep_unsent(&connections[index].to_peer, size, leftovers[index].to_peer);
}

/* ---- Events ---- */

static void serve(uint32_t index) {
    struct connection *connection = &connections[index];
    if (connection->prepare) {
        connection->prepare(connection);
        return;
    }
    if (connection->to_workload.size > 0) {
        send_to_workload(index);
    }
    connection->relay.inner_state = state_of(connection);
    enum relay_outcome outcome = relay_transfer(&connection->relay);
    if (outcome != RELAY_GOES_ON) {
        release(connection, outcome == RELAY_ENDED);
    }
}

void connections_setup(void) {
    static const struct inner_end sockets = {
        .space = inner_space,
        .publish = inner_publish,
        .finish = inner_finish,
        .pending = inner_pending,
        .consume = inner_consume,
        .serve = serve,
        .serve_later = serve_later,
    };
    size_t count = MIN(MAX_CONNECTIONS, shared_room_in_addresses() / sizeof *leftovers);
    relays_setup(&sockets, 0, (uint32_t)count);
    leftovers = sparse_memory_map(count * sizeof *leftovers);
}

void connection_start(struct connection *connection) {
    connection->prepare = NULL;
    relay_socket_note_events(&connection->inner, EPOLLIN | EPOLLOUT);
    serve_later(connection->relay.index);
    relay_handle_events(&connection->relay, EPOLLIN | EPOLLOUT);
}

/* An event may be left over from the slot's last socket, so it is only ever a hint. */
void connection_handle_event(struct event_tag tag, uint32_t events) {
    struct connection *connection = &connections[tag.index % MAX_CONNECTIONS];
    struct relay_socket *end =
        tag.source == NET_EVENT_INNER ? &connection->inner : &connection->relay.outer;
    if (!connection->relay.is_open) {
        return;
    }
    if (!connection->prepare) {
        relay_socket_note_events(end, events);
        /* No read would find the error once all has been read, or while the other end is full. */
        bool has_failed = events & EPOLLERR && end->kind == RELAY_SOCKET_TCP;
        int error = has_failed ? socket_get(end->id, SOL_SOCKET, SO_ERROR) : 0;
        if (error > 0) {
            relay_socket_fail(end, -error);
        }
    }
    serve(connection->relay.index);
}

void connections_end_workload(void) {
    workload_ended = true;
}
