/*
 * DNS queries to port 53 of the loopback, when no socket of the guest's is there.
 * Net answers them. A sandbox with no way out has no net, and every name is refused here.
 */
#include "net/sockets.h"

#include "net/envelope.h"
#include "requests.h"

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
    if (size > sizeof query || transfer_load(transfer, query, size) < 0) {
        return size > sizeof query ? -EMSGSIZE : -EFAULT;
    }
    tables_lock();
    if (!socket_uses_resolver(endpoint)) {
        ring_consume(endpoint, ring_used(endpoint),
                     &current_thread()->wakeups); /* They are framed differently. */
    }
    socket->resolver = *target;
    if (!shared->boot.has_egress) {
        refuse_name(endpoint, query, size);
    } else {
        if (!(end_state(endpoint) & CHANNEL_DIALLED)) {
            socket_dial(endpoint, &(struct dial){.kind = DIAL_RESOLVER});
        }
        ring_send_datagram(peer_of(endpoint), query, size, &current_thread()->wakeups);
    }
    tables_unlock();
    return (long)size;
}

long resolver_socket_receive(uint32_t endpoint, struct transfer *transfer) {
    uint8_t reply[DNS_MESSAGE_SIZE];
    tables_lock();
    long size = ring_peek_datagram(endpoint, reply, sizeof reply);
    if (size >= 0 && !(transfer->flags & MSG_PEEK)) {
        ring_drop_datagram(endpoint, (size_t)size, &current_thread()->wakeups);
    }
    tables_unlock();
    if (size < 0) {
        return -EAGAIN;
    }
    wait_for_reports();
    if (transfer->envelope) {
        transfer->envelope->address = socket_at(endpoint)->resolver;
    }
    return transfer_result(transfer,
                           transfer_store(transfer, reply, smaller((size_t)size, transfer->left)));
}

long resolver_socket_next_size(uint32_t endpoint) {
    uint8_t reply[DNS_MESSAGE_SIZE];
    long size = ring_peek_datagram(endpoint, reply, sizeof reply);
    return size < 0 ? 0 : size;
}
