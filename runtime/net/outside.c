/* Connections that leave the sandbox. The guest asks; net checks the policy and connects. */
#include "net/sockets.h"

#include "requests.h"
#include "text.h"
#include "wait.h"

void socket_dial(uint32_t endpoint, const struct dial *dial) {
    shared->dials[endpoint / 2] = *dial;
    request_name_caller(&shared->dials[endpoint / 2].caller);
    atomic_store(&endpoint_at(peer_of(endpoint))->watchers[0], WATCHER_NET);
    /* An earlier attempt that failed has left its outcome behind. This store releases the dial. */
    uint32_t state = end_state(endpoint) & ~(uint32_t)CHANNEL_RELEASED;
    atomic_store(channel_state(endpoint), state | CHANNEL_DIALLED);
    endpoint_raise(peer_of(endpoint), &current_thread()->wakeups);
}

enum socket_state socket_settle(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    uint32_t state = socket->state == SOCKET_CONNECTING ? end_state(endpoint) : 0;
    if (state & CHANNEL_ESTABLISHED) {
        socket->state = SOCKET_CONNECTED;
    } else if (state & CHANNEL_RELEASED) {
        socket->connect_error = shared->dials[endpoint / 2].error;
        socket->state = SOCKET_REFUSED;
        wait_for_reports();
    }
    return socket->state;
}

static long try_settle(void *endpoint) {
    return socket_settle(*(uint32_t *)endpoint) == SOCKET_CONNECTING ? -EAGAIN : 0;
}

long socket_await_net(uint32_t endpoint) {
    return retry_when_raised(endpoint, 0, try_settle, &endpoint);
}

long socket_await_connection(const struct description *description, int flags) {
    uint32_t endpoint = description->endpoint;
    return attempt_or_wait(description, flags, socket_at(endpoint)->settings.send_timeout,
                           try_settle, &endpoint);
}

struct description *socket_ask(const struct dial *dial) {
    /* A socket of its own, because other threads may be asking for the same one. */
    tables_lock();
    struct description *question = socket_create(AF_INET, SOCK_DGRAM, 0);
    if (question) {
        socket_dial(question->endpoint, dial);
        socket_at(question->endpoint)->state = SOCKET_CONNECTING;
    }
    tables_unlock();
    return question;
}

long socket_ask_route(enum dial_kind kind, uint16_t port, const struct address *target) {
    AUTO_RELEASE struct description *question =
        socket_ask(&(struct dial){.kind = kind, .port = port, .peer = *target});
    /* Without an answer the datagram is sent anyway, and net decides then. */
    if (!question || socket_await_net(question->endpoint) < 0) {
        return 0;
    }
    return -socket_at(question->endpoint)->connect_error;
}

long socket_refuse_route(const struct socket *socket, const struct address *target) {
    char bytes[64];
    struct text text = text_in(bytes, sizeof bytes);
    address_format(target, &text);
    text_add(&text, socket_is_udp(socket) ? "/udp" : "");
    report(REPORT_NO_ROUTE, bytes);
    return -ENETUNREACH;
}
