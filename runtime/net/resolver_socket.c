/*
 * The only datagrams that are carried: DNS queries to port 53 of the loopback, and their replies.
 * Net answers them. A sandbox with no way out has no net, and every name is refused here.
 */
#include "net/sockets.h"

#include "ipc/dns.h"
#include "requests.h"
#include "wait.h"

static bool is_resolver(const struct address *address) {
    return address_is_loopback(address) && address->port == DNS_PORT;
}

static void refuse_name(uint32_t endpoint, const uint8_t *query, size_t size) {
    struct dns_question question;
    uint8_t reply[DNS_MESSAGE_SIZE];
    if (!dns_read_query(query, size, &question)) {
        return;
    }
    if (dns_asks_for_addresses(&question)) {
        report(REPORT_NO_NAME, question.name);
    }
    size = dns_write_reply(reply, &question, &(struct dns_answer){.status = DNS_NO_SUCH_NAME});
    ring_send_datagram(endpoint, reply, size, &current_thread()->wakeups);
}

long resolver_socket_send(uint32_t endpoint, struct transfer *transfer,
                          const struct address *target) {
    struct socket *socket = socket_at(endpoint);
    uint8_t query[DNS_MESSAGE_SIZE];
    size_t size = transfer->left;
    target = target ? target : &socket->peer;
    if (!is_resolver(target)) {
        return target->port ? unsupported("datagrams other than DNS queries", -EOPNOTSUPP)
                            : -EDESTADDRREQ;
    }
    if (size > sizeof query || transfer_load(transfer, query, size) < 0) {
        return size > sizeof query ? -EMSGSIZE : -EFAULT;
    }
    tables_lock();
    socket->resolver = *target;
    if (!shared->boot.has_egress) {
        refuse_name(endpoint, query, size);
    } else {
        if (!(end_state(endpoint) & CHANNEL_DIALLED)) {
            socket_dial(endpoint, *target, true);
        }
        ring_send_datagram(peer_of(endpoint), query, size, &current_thread()->wakeups);
    }
    tables_unlock();
    return (long)size;
}

struct receipt {
    uint32_t endpoint;
    struct transfer *transfer;
};

static long try_receive(void *context) {
    const struct receipt *receipt = context;
    uint8_t reply[DNS_MESSAGE_SIZE];
    tables_lock();
    long size = ring_peek_datagram(receipt->endpoint, reply, sizeof reply);
    if (size >= 0 && !(receipt->transfer->flags & MSG_PEEK)) {
        ring_drop_datagram(receipt->endpoint, (size_t)size, &current_thread()->wakeups);
    }
    tables_unlock();
    if (size < 0) {
        return -EAGAIN;
    }
    wait_for_reports();
    long result =
        transfer_store(receipt->transfer, reply, smaller((size_t)size, receipt->transfer->left));
    return transfer_result(receipt->transfer, result);
}

long resolver_socket_receive(const struct description *description, struct transfer *transfer) {
    struct receipt receipt = {description->endpoint, transfer};
    long result = try_receive(&receipt);
    if (result == -EAGAIN && !is_nonblocking(description) && !(transfer->flags & MSG_DONTWAIT)) {
        result = retry_when_raised(receipt.endpoint,
                                   socket_at(receipt.endpoint)->settings.receive_timeout,
                                   try_receive, &receipt);
    }
    return result;
}

long resolver_socket_next_size(uint32_t endpoint) {
    uint8_t reply[DNS_MESSAGE_SIZE];
    long size = ring_peek_datagram(endpoint, reply, sizeof reply);
    return size < 0 ? 0 : size;
}
