#include "mock_sockets.h"

#include "mock_clients.h"

#include "lib/network/backend.h"
#include "lib/network/resolver.h"

#include <errno.h>

struct mock_socket mock_sockets[MAX_MOCK_SOCKETS];
size_t mock_socket_count;

static struct transcript transcripts[MAX_MOCK_SOCKETS][2];
static uint64_t failing_opens;
static uint64_t full_opens;
static uint64_t cuts_left = MAX_CUTS;

struct mock_socket *mock_socket_of(int id) {
    bool is_ours = id >= FIRST_STACK_ID && id < FIRST_STACK_ID + (int)mock_socket_count;
    return is_ours ? &mock_sockets[id - FIRST_STACK_ID] : NULL;
}

/* ---- The product's side ---- */

static struct mock_socket *in_use(int id) {
    struct mock_socket *socket = mock_socket_of(id);
    expect(socket && socket->is_open, "only an open socket is used");
    return socket;
}

static bool count_down(uint64_t *count) {
    if (*count == 0) {
        return false;
    }
    --*count;
    return true;
}

static int open_socket(const struct address *peer, struct event_tag tag, bool is_stream) {
    if (mock_socket_count == MAX_MOCK_SOCKETS || count_down(&failing_opens)) {
        return -EMFILE;
    }
    mock_sockets[mock_socket_count] = (struct mock_socket){
        .is_open = true,
        .is_stream = is_stream,
        .connect_result = is_stream ? -EINPROGRESS : 0,
        .room = count_down(&full_opens) ? 0 : TRANSCRIPT_SIZE,
        .piece = TRANSCRIPT_SIZE,
        .peer = *peer,
        .tag = tag,
        .sent = &transcripts[mock_socket_count][0],
        .arrived = &transcripts[mock_socket_count][1],
    };
    return FIRST_STACK_ID + (int)mock_socket_count++;
}

static int open_stream(const struct address *peer, enum net_event event, uint32_t index) {
    return open_socket(peer, (struct event_tag){event, index}, true);
}

static int open_datagrams(const struct address *peer, enum net_event event, uint32_t index) {
    return open_socket(peer, (struct event_tag){event, index}, false);
}

static int connect_socket(int id, const struct address *peer) {
    expect(address_same(peer, &in_use(id)->peer), "a socket has one peer");
    return in_use(id)->connect_result;
}

static long receive_bytes(int id, struct span space) {
    struct mock_socket *socket = in_use(id);
    struct span data = transcript_untaken(socket->arrived, space.size);
    if (data.size == 0) {
        return socket->has_ending ? socket->ending : -EAGAIN;
    }
    memcpy(space.bytes, data.bytes, data.size);
    socket->arrived->taken += data.size;
    return (long)data.size;
}

static long send_bytes(int id, struct span data) {
    struct mock_socket *socket = in_use(id);
    expect(socket->connect_result == 0 && !socket->has_sent_all,
           "bytes are sent only between a connection's start and its end");
    if (socket->ending < 0) {
        return socket->ending;
    }
    if (data.size > socket->piece && count_down(&cuts_left)) {
        data.size = socket->piece;
    }
    data.size = MIN(data.size, socket->room);
    size_t size = transcript_add(socket->sent, data);
    socket->room -= size;
    return size > 0 ? (long)size : -EAGAIN;
}

static void finish_sending(int id) {
    in_use(id)->has_sent_all |= in_use(id)->ending == 0; /* A failed connection tells nobody. */
}

static void close_socket(int id) {
    in_use(id)->is_open = false;
}

static void close_in_order(int id) {
    finish_sending(id);
    close_socket(id);
}

void mock_sockets_use(void) {
    static const struct net_backend backend = {
        .open_stream = open_stream,
        .connect = connect_socket,
        .open_datagrams = open_datagrams,
        .receive = receive_bytes,
        .send = send_bytes,
        .finish_sending = finish_sending,
        .close = close_socket,
        .close_in_order = close_in_order,
    };
    backend_use(&backend);
}

/* ---- The servers' side ---- */

static void raise_events(const struct mock_socket *socket, uint32_t events) {
    if (socket->tag.source == NET_EVENT_NAME_SERVER) {
        resolver_handle_reply(socket->tag.index);
    } else {
        relay_handle_events(&mock_clients[socket->tag.index].relay, events);
    }
}

struct mock_socket *mock_socket_take(struct input *step) {
    uint64_t age = (uint64_t)step_number(step);
    if (mock_socket_count == 0) {
        return NULL;
    }
    struct mock_socket *socket = &mock_sockets[mock_socket_count - 1 - age % mock_socket_count];
    return socket->is_open ? socket : NULL;
}

void mock_socket_deliver(struct mock_socket *socket, struct span data) {
    if (socket->connect_result != 0 || socket->has_ending) {
        return;
    }
    if (!socket->is_stream) {
        socket->arrived->size = socket->arrived->taken = 0;
    }
    transcript_add(socket->arrived, data);
    raise_events(socket, EPOLLIN);
}

void mock_socket_accept(struct input *step) {
    struct mock_socket *socket = mock_socket_take(step);
    if (socket && socket->connect_result == -EINPROGRESS) {
        bool refuses = step_number(step) != 0;
        socket->connect_result = refuses ? -ECONNREFUSED : 0;
        raise_events(socket, refuses ? EPOLLOUT | EPOLLERR | EPOLLHUP : EPOLLOUT);
    }
}

void mock_socket_make_room(struct input *step) {
    struct mock_socket *socket = mock_socket_take(step);
    if (socket && socket->is_stream && socket->connect_result == 0) {
        socket->room = (uint16_t)step_number(step);
        socket->piece = (uint16_t)((uint64_t)step_number(step) - 1) + 1U; /* 0 is no limit. */
        raise_events(socket, EPOLLOUT);
    }
}

void mock_socket_end(struct input *step) {
    static const int endings[] = {0, -ECONNRESET, -EPIPE};
    struct mock_socket *socket = mock_socket_take(step);
    if (socket && socket->connect_result == 0 && socket->ending == 0) {
        socket->has_ending = true;
        socket->ending = endings[(uint64_t)step_number(step) % (sizeof endings / sizeof *endings)];
        raise_events(socket, EPOLLIN | EPOLLRDHUP | (socket->ending ? EPOLLERR | EPOLLHUP : 0));
    }
}

void mock_sockets_run_short(struct input *step) {
    failing_opens = (uint64_t)step_number(step);
    full_opens = (uint64_t)step_number(step);
}
