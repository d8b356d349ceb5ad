/*
 * In a container, a port that the program names and listens on is also opened in the container's
 * network namespace. Net gives it an entry among the published ports.
 */
#include "net/sockets.h"

#include "requests.h"
#include "wait.h"

#include <netinet/in.h>

enum {
    ATTEMPTS = 3,
    NAP_NANOS = 100 * 1000,
};

static bool is_entry_for(const struct published_port *entry, bool datagrams, uint16_t port) {
    return entry->port == port && entry->datagrams == datagrams;
}

void opened_ports_release(const struct socket *socket) {
    if (!shared->net.opens_ports || !socket_is_internet(socket)) {
        return;
    }
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        struct published_port *entry = &shared->published[i];
        if (is_entry_for(entry, socket_is_udp(socket), socket->local.port) &&
            !socket_address_is_served(socket->settings.protocol, &entry->opened_at)) {
            atomic_store(&entry->released_port, socket->local.port);
            socket_nudge_net();
        }
    }
}

/* Neither bind nor listen can be interrupted, so a signal waits for the answer. */
static long ask_net(bool datagrams, const struct address *address) {
    struct dial dial = {.kind = datagrams ? DIAL_OPEN_DATAGRAMS : DIAL_OPEN_PORT, .peer = *address};
    AUTO_RELEASE struct description *question = socket_ask(&dial);
    if (!question) {
        return -ENOBUFS;
    }
    while (socket_await_net(question->endpoint) < 0) {
        nap(NAP_NANOS);
    }
    return -socket_at(question->endpoint)->connect_error;
}

/* Another process that gives the port up just then can take the new entry with it. */
static bool adopt_entry(const struct socket *socket, const struct address *address) {
    bool found = false;
    tables_lock();
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        const struct published_port *entry = &shared->published[i];
        found |= is_entry_for(entry, socket_is_udp(socket), address->port) &&
                 address_same(&entry->opened_at, address);
    }
    socket_update_published(address->port);
    opened_ports_release(socket); /* Another thread may have shut it down. */
    tables_unlock();
    return found;
}

static long open_at(const struct socket *socket, struct address address) {
    long result = 0;
    address.port = socket->local.port;
    for (int attempt = 0; attempt < ATTEMPTS && result == 0; attempt++) {
        result = ask_net(socket_is_udp(socket), &address);
        if (result == 0 && adopt_entry(socket, &address)) {
            break;
        }
    }
    if (result == -ENOSPC) {
        return unsupported("listening on over 64 addresses in a container", -EADDRINUSE);
    }
    /* What the namespace lacks, such as IPv6, still works inside. */
    return result == -EADDRNOTAVAIL || result == -EAFNOSUPPORT ? 0 : result;
}

long opened_ports_open(const struct socket *socket) {
    bool is_plain =
        socket->settings.protocol == IPPROTO_TCP || socket->settings.protocol == IPPROTO_UDP;
    if (!shared->net.opens_ports || !is_plain || !socket->chose_port) {
        return 0;
    }
    long result = open_at(socket, socket->local);
    if (result == 0 && !address_is_v4(&socket->local) && socket_serves_v4_too(socket)) {
        result = open_at(socket, address_wildcard(true));
    }
    return result;
}
