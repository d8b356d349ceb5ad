#include "lib/network/name_servers.h"

#include "lib/confine/fail.h"
#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/dns_frame.h"
#include "lib/service/shared_files.h"

#include <errno.h>
#include <sys/random.h>

enum {
    TIMEOUT_MILLIS = 2000, /* for each of the two protocols, however the bytes trickle in */
    QUERY_ID_COUNT = 4096,
};

enum stage {
    STAGE_AWAITING_DATAGRAM,
    STAGE_CONNECTING,
    STAGE_READING_STREAM,
};

static struct exchange {
    enum stage stage;
    int socket; /* negative if there is none */
    int64_t deadline;
    struct address server;
    struct dns_question question;
    struct dns_frame frame;
} * exchanges;

/*
 * The kernel draws these before the filter forbids it, and they are used in turn. Only somebody who
 * can read the queries could tell that they repeat. Each query also leaves from a random port.
 */
static uint16_t query_ids[QUERY_ID_COUNT];
static size_t query_count;

void name_servers_setup(void) {
    if (getrandom(query_ids, sizeof query_ids, 0) != sizeof query_ids) {
        fail(NULL, "cannot get random numbers for DNS queries");
    }
    exchanges = sparse_memory_map(MAX_EXCHANGES * sizeof *exchanges);
}

/* A new socket has room for a query, so one that takes only a part has failed. */
static int send_query(const struct exchange *exchange, struct span query) {
    return backend_send(exchange->socket, query) == (long)query.size ? 0 : -EIO;
}

static void write_query(struct exchange *exchange) {
    uint8_t message[DNS_MESSAGE_SIZE];
    dns_frame_fill(&exchange->frame, message, dns_write_query(message, &exchange->question));
}

int name_server_ask(uint32_t index, const struct address *server,
                    const struct dns_question *question) {
    struct exchange *exchange = &exchanges[index];
    exchange->stage = STAGE_AWAITING_DATAGRAM;
    exchange->deadline = now_millis() + TIMEOUT_MILLIS;
    exchange->server = *server;
    exchange->question = *question;
    exchange->question.id = query_ids[query_count++ % QUERY_ID_COUNT];
    exchange->socket = backend_open_datagrams(server, NET_EVENT_NAME_SERVER, index);
    if (exchange->socket < 0) {
        return exchange->socket;
    }
    write_query(exchange);
    int error = send_query(exchange, dns_frame_message(&exchange->frame));
    if (error) {
        name_server_give_up(index);
    }
    return error;
}

static bool read_reply(const struct exchange *exchange, struct span reply,
                       struct dns_answer *answer) {
    return dns_read_reply((const uint8_t *)reply.bytes, reply.size, &exchange->question, answer);
}

/* Anybody could have sent a datagram that is not the reply, so the wait goes on after one. */
static int take_datagram(struct exchange *exchange, struct dns_answer *answer, struct span *reply) {
    *reply = (struct span){(char *)exchange->frame.bytes, DNS_LARGEST_MESSAGE};
    long size = backend_receive(exchange->socket, *reply);
    if (size < 0) {
        return (int)size;
    }
    reply->size = (size_t)size;
    return read_reply(exchange, *reply, answer) ? 0 : -EAGAIN;
}

static int turn_to_stream(struct exchange *exchange) {
    uint32_t index = (uint32_t)(exchange - exchanges);
    backend_close(exchange->socket);
    exchange->stage = STAGE_CONNECTING;
    exchange->deadline = now_millis() + TIMEOUT_MILLIS;
    exchange->socket = backend_open_stream(&exchange->server, NET_EVENT_NAME_SERVER, index);
    return exchange->socket < 0 ? exchange->socket : 0;
}

static int connect_and_ask(struct exchange *exchange) {
    int error = backend_connect(exchange->socket, &exchange->server);
    if (error) {
        return error == -EINPROGRESS ? -EAGAIN : error;
    }
    exchange->stage = STAGE_READING_STREAM;
    write_query(exchange);
    return send_query(exchange, dns_frame_unsent(&exchange->frame));
}

static int receive_frame(struct exchange *exchange) {
    for (struct span space; (space = dns_frame_missing(&exchange->frame)).size > 0;) {
        long size = backend_receive(exchange->socket, space);
        if (size <= 0) {
            return size == 0 ? -ECONNRESET : (int)size;
        }
        exchange->frame.done += (size_t)size;
    }
    return 0;
}

static int take_from_stream(struct exchange *exchange, struct dns_answer *answer,
                            struct span *reply) {
    int error = exchange->stage == STAGE_CONNECTING ? connect_and_ask(exchange) : 0;
    error = error ? error : receive_frame(exchange);
    if (error) {
        return error;
    }
    backend_close_in_order(exchange->socket);
    exchange->socket = -1;
    *reply = dns_frame_message(&exchange->frame);
    return read_reply(exchange, *reply, answer) && !answer->is_truncated ? 0 : -EBADMSG;
}

static int advance(struct exchange *exchange, struct dns_answer *answer, struct span *reply) {
    if (exchange->stage != STAGE_AWAITING_DATAGRAM) {
        return take_from_stream(exchange, answer, reply);
    }
    int error = take_datagram(exchange, answer, reply);
    if (error || !answer->is_truncated) {
        return error;
    }
    error = turn_to_stream(exchange);
    return error ? error : take_from_stream(exchange, answer, reply);
}

int name_server_take_reply(uint32_t index, struct dns_answer *answer, struct span *reply) {
    int result = advance(&exchanges[index], answer, reply);
    if (result != -EAGAIN) {
        name_server_give_up(index);
    }
    return result;
}

int64_t name_server_deadline(uint32_t index) {
    return exchanges[index].deadline;
}

void name_server_give_up(uint32_t index) {
    if (exchanges[index].socket >= 0) {
        backend_close(exchanges[index].socket);
        exchanges[index].socket = -1;
    }
}
