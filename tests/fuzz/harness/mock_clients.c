#include "mock_clients.h"

#include "turns.h"

#include "lib/network/outgoing.h"
#include "lib/network/resolver.h"
#include "lib/network/upstream.h"
#include "lib/service/outcome.h"

#include <errno.h>

enum {
    MAX_BUSY_TURNS = 100000,
    MAX_TIMEOUTS = 10000,
};

struct mock_client mock_clients[MAX_MOCK_CLIENTS];
size_t mock_client_count;

static struct transcript transcripts[MAX_MOCK_CLIENTS][2];
static size_t cuts;

/* ---- The relay's side ---- */

static struct span space(uint32_t index) {
    return transcript_room(mock_clients[index].received, mock_clients[index].room);
}

static void publish(uint32_t index, size_t size) {
    expect(size <= space(index).size, "no more is received than fits");
    mock_clients[index].received->size += size;
    mock_clients[index].room -= size;
}

static void finish(uint32_t index, int error) {
    mock_clients[index].has_received_all = error == 0;
}

static struct span pending(uint32_t index) {
    const struct mock_client *client = &mock_clients[index];
    return transcript_untaken(client->written, cuts < MAX_CUTS ? client->piece : TRANSCRIPT_SIZE);
}

static void consume(uint32_t index, size_t size) {
    expect(size <= pending(index).size, "no more is sent than was written");
    mock_clients[index].written->taken += size;
    cuts += size == mock_clients[index].piece ? 1 : 0;
}

static void continue_connecting(struct mock_client *client) {
    int error = outgoing_continue(&client->relay, &client->peer);
    if (error == 0) {
        client->is_established = true;
        client->relay.outer.writable = true;
        client->socket = mock_socket_of(client->relay.outer.id);
    } else if (error != -EINPROGRESS) {
        mock_client_close(client, false);
    }
}

static void serve(uint32_t index) {
    struct mock_client *client = &mock_clients[index];
    client->is_due = false;
    if (client->relay.is_open && !client->is_established) {
        continue_connecting(client);
    }
    if (client->relay.is_open && client->is_established) {
        enum relay_outcome result = relay_transfer(&client->relay);
        if (result != RELAY_GOES_ON) {
            mock_client_close(client, result == RELAY_ENDED);
        }
    }
}

static void serve_later(uint32_t index) {
    mock_clients[index].is_due = true;
}

void mock_clients_setup(void) {
    static const struct inner_end inner = {space,   publish, finish,     pending,
                                           consume, serve,   serve_later};
    static struct outcome own_outcome;
    outcome = &own_outcome;
    mock_sockets_use();
    relays_setup(&inner, 0, MAX_MOCK_CLIENTS);
}

/* ---- The workload's side ---- */

struct mock_client *mock_client_open(void) {
    if (mock_client_count == MAX_MOCK_CLIENTS) {
        return NULL;
    }
    size_t index = mock_client_count++;
    struct mock_client *client = &mock_clients[index];
    client->room = client->piece = TRANSCRIPT_SIZE;
    client->written = &transcripts[index][0];
    client->received = &transcripts[index][1];
    relay_open(&client->relay, (uint32_t)index);
    return client;
}

void mock_client_start(struct mock_client *client, int error) {
    if (error) {
        mock_client_close(client, false);
    } else {
        serve(client->relay.index);
    }
}

void mock_client_close(struct mock_client *client, bool in_order) {
    client->error = client->relay.outer.error;
    relay_close(&client->relay, in_order);
}

struct mock_client *mock_client_take(struct input *step) {
    uint64_t age = (uint64_t)step_number(step);
    if (mock_client_count == 0) {
        return NULL;
    }
    struct mock_client *client = &mock_clients[mock_client_count - 1 - age % mock_client_count];
    return client->relay.is_open ? client : NULL;
}

void mock_client_write(struct mock_client *client, struct span data) {
    if (client && client->relay.inner_state == INNER_OPEN) {
        transcript_add(client->written, data);
        serve(client->relay.index);
    }
}

void mock_client_make_room(struct input *step) {
    struct mock_client *client = mock_client_take(step);
    if (client) {
        client->room = (uint16_t)step_number(step);
        client->piece = (uint16_t)((uint64_t)step_number(step) - 1) + 1U; /* 0 is no limit. */
        serve(client->relay.index);
    }
}

void mock_client_end(struct input *step) {
    struct mock_client *client = mock_client_take(step);
    if (client) {
        enum inner_state state = INNER_HALF_CLOSED + (uint64_t)step_number(step) % INNER_ABORTED;
        client->relay.inner_state = MAX(client->relay.inner_state, state);
        serve(client->relay.index);
    }
}

/* ---- The event loop ---- */

static int take_turn(void) {
    for (uint32_t index = 0; index < mock_client_count; index++) {
        if (mock_clients[index].is_due) {
            serve(index);
        }
    }
    int timeout = resolver_serve();
    timeout = events_sooner(timeout, upstream_serve());
    for (size_t index = 0; index < mock_client_count; index++) {
        timeout = mock_clients[index].is_due ? 0 : timeout;
    }
    return timeout;
}

int mock_clients_settle(void) {
    int timeout;
    for (int turn = 0; (timeout = take_turn()) == 0; turn++) {
        expect(turn < MAX_BUSY_TURNS, "the service comes to rest");
    }
    return timeout;
}

void mock_clients_finish(void) {
    for (int turn = 0, timeout; (timeout = mock_clients_settle()) > 0; turn++) {
        expect(turn < MAX_TIMEOUTS, "the service stops waking");
        turns_pass_time(timeout);
    }
    for (struct relay *relay; (relay = relay_next(NULL));) {
        mock_client_close(&mock_clients[relay->index], false);
    }
    for (size_t i = 0; i < mock_socket_count; i++) {
        expect(!mock_sockets[i].is_open, "no socket is left open");
    }
}
