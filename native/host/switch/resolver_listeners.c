/* Each client becomes a relay, whose outer end is one of lib/network/resolver_streams.h. */
#include "host/switch/resolver_listeners.h"

#include "host/switch/datagrams.h"
#include "host/switch/private_clients.h"
#include "host/switch/socket_calls.h"
#include "lib/network/resolver_streams.h"

#include <unistd.h>

static struct listener {
    bool is_open;
    int socket;
    struct address address;
} listeners[RESOLVER_ADDRESS_COUNT];

static int open_stream(struct connection *connection, uint32_t index) {
    struct request_header guest = datagrams_caller_at(&listeners[index].address);
    int error = relay_adopt(&connection->relay, resolver_stream_open(&connection->relay, &guest));
    if (!error) {
        connection_start(connection);
    }
    return error;
}

static const struct private_service resolver = {SWITCH_EVENT_RESOLVER_CLIENT, address_is_loopback,
                                                open_stream};

static void close_listener(struct listener *listener) {
    if (listener->is_open) {
        close(listener->socket);
        listener->is_open = false;
    }
}

/* One that cannot be bound is of a family that the kernel lacks, or is the workload's already. */
static void open_listener(uint32_t index, struct address address) {
    int socket = netns_socket(NETNS_WORKLOAD, family_of(&address), SOCK_STREAM, 0);
    if (socket < 0) {
        return;
    }
    listeners[index] = (struct listener){.is_open = true, .socket = socket, .address = address};
    /* So that its connections do not keep the port from a server of the workload's. */
    socket_set(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (socket_bind(socket, family_of(&address), &address) < 0 || listen(socket, SOMAXCONN) < 0 ||
        private_clients_watch(&resolver, socket, index) < 0) {
        close_listener(&listeners[index]);
    }
}

/* Where the loopback leads to another sandbox, relays need the other addresses to pose as that. */
void resolver_listeners_setup(void) {
    for (uint32_t index = 0; index < RESOLVER_ADDRESS_COUNT; index++) {
        struct address address = resolver_address(index);
        if (!dials_joined_loopback || address_same_host(&address, address_of_resolver())) {
            open_listener(index, address);
        }
    }
}

void resolver_listeners_handle_client(uint32_t index) {
    if (listeners[index].is_open) {
        private_clients_accept(&resolver, listeners[index].socket, index);
    }
}

bool resolver_listens_at(const struct address *address) {
    for (size_t i = 0; i < RESOLVER_ADDRESS_COUNT; i++) {
        if (listeners[i].is_open && address_same(&listeners[i].address, address)) {
            return true;
        }
    }
    return false;
}

void resolver_listeners_yield(const struct address *address) {
    for (size_t i = 0; i < RESOLVER_ADDRESS_COUNT; i++) {
        if (address->port == DNS_PORT &&
            (address_is_wildcard(address) || address_same(address, &listeners[i].address))) {
            close_listener(&listeners[i]);
        }
    }
}

void resolver_listeners_close(void) {
    for (size_t i = 0; i < RESOLVER_ADDRESS_COUNT; i++) {
        close_listener(&listeners[i]);
    }
}
