/* A socket's row is its endpoint. */
#include "net/listing.h"

#include "net/sockets.h"
#include "text.h"

#include <linux/net.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    NOT_LISTED = 0,
    ACCEPTS_CONNECTIONS = 1 << 16,
};

static void add_hex(struct text *line, uint64_t number, int digits, const char *after) {
    while (digits-- > 0) {
        text_add_bytes(line, &"0123456789ABCDEF"[number >> 4 * digits & 0xf], 1);
    }
    text_add(line, after);
}

/* Linux prints each four bytes as a number of this machine. */
static void add_address(struct text *line, const struct socket *socket, struct address address) {
    size_t start = socket->settings.family == AF_INET ? V4_OFFSET : 0;
    for (uint32_t word; start < sizeof address.bytes; start += sizeof word) {
        memcpy(&word, address.bytes + start, sizeof word);
        add_hex(line, word, 8, "");
    }
    text_add(line, ":");
    add_hex(line, address.port, 4, " ");
}

/* A connection has none until it is accepted. */
static uint64_t inode_of(uint32_t endpoint) {
    return socket_at(endpoint)->queued_on ? 0 : end_inode(endpoint);
}

static int state_of_connection(uint32_t endpoint) {
    uint32_t state = end_state(endpoint);
    bool has_sent_all = own_side_has(state, endpoint, SIDE_SHUT_WRITE);
    bool has_received_all = other_side_has(state, endpoint, SIDE_SHUT_WRITE);
    if (state & (CHANNEL_RESET | CHANNEL_BROKEN) || (has_sent_all && has_received_all)) {
        return NOT_LISTED;
    }
    if (has_sent_all || has_received_all) {
        return has_sent_all ? TCP_FIN_WAIT2 : TCP_CLOSE_WAIT;
    }
    return TCP_ESTABLISHED;
}

/* socket_settle may wait, which a holder of the tables' lock must not. */
static int state_of_dial(uint32_t endpoint) {
    if (end_state(endpoint) & CHANNEL_ESTABLISHED) {
        return state_of_connection(endpoint);
    }
    return end_state(endpoint) & CHANNEL_RELEASED ? NOT_LISTED : TCP_SYN_SENT;
}

static int state_of_tcp(uint32_t endpoint) {
    switch (socket_at(endpoint)->state) {
    case SOCKET_LISTENING:
        return TCP_LISTEN;
    case SOCKET_CONNECTING:
        return state_of_dial(endpoint);
    case SOCKET_CONNECTED:
        return state_of_connection(endpoint);
    default:
        return NOT_LISTED;
    }
}

static int state_of_udp(const struct socket *socket) {
    if (!socket->is_bound) {
        return NOT_LISTED;
    }
    return socket->peer.port ? TCP_ESTABLISHED : TCP_CLOSE;
}

/* Bytes, or a listener's clients. */
static uint32_t count_waiting(uint32_t endpoint) {
    uint32_t count = ring_used(endpoint);
    for (uint32_t client = socket_at(endpoint)->first_queued; client;
         client = socket_at(client)->next_queued) {
        count++;
    }
    return count;
}

static void describe_internet(struct text *line, uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    int state = socket_is_udp(socket) ? state_of_udp(socket) : state_of_tcp(endpoint);
    if (state == NOT_LISTED) {
        return;
    }
    bool has_peer_inside = end_at(peer_of(endpoint))->in_use;
    rows_add_number(line, endpoint, 4, ": ");
    add_address(line, socket, socket->local);
    add_address(line, socket, socket->peer);
    add_hex(line, (uint64_t)state, 2, " ");
    add_hex(line, has_peer_inside ? 0 : ring_used(peer_of(endpoint)), 8, ":");
    add_hex(line, count_waiting(endpoint), 8, " 00:00000000 00000000 ");
    rows_add_number(line, shared->boot.uid, 5, "        0 ");
    rows_add_number(line, inode_of(endpoint), 0, " 1 0000000000000000");
    text_add(line, socket_is_udp(socket) ? " 0\n" : " 0 0 0 0 0\n");
}

static void describe_unix(struct text *line, uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    const struct unix_name *name = &socket->name;
    int state = socket->state == SOCKET_CONNECTED ? SS_CONNECTED : SS_UNCONNECTED;
    text_add(line, "0000000000000000: 00000002 00000000 ");
    add_hex(line, socket->state == SOCKET_LISTENING ? ACCEPTS_CONNECTIONS : 0, 8, " ");
    add_hex(line, socket->settings.type, 4, " ");
    add_hex(line, socket->queued_on ? SS_CONNECTING : (uint64_t)state, 2, " ");
    rows_add_number(line, inode_of(endpoint), 5, name->size ? " " : "");
    size_t size = smaller(name->size, sizeof name->bytes);
    if (unix_name_is_path(name)) {
        size--; /* its NUL */
    }
    for (size_t i = 0; i < size; i++) {
        text_add_bytes(line, name->bytes[i] ? &name->bytes[i] : "@", 1);
    }
    text_add(line, "\n");
}

static const struct table {
    int family;
    int protocol;
    void (*describe)(struct text *line, uint32_t endpoint);
    const char *heading;
} kinds[] = {
    [DEVICE_TCP_TABLE] = {AF_INET, IPPROTO_TCP, describe_internet,
                          "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when "
                          "retrnsmt   uid  timeout inode\n"},
    [DEVICE_TCP6_TABLE] = {AF_INET6, IPPROTO_TCP, describe_internet,
                           "  sl  local_address                         remote_address"
                           "                        st tx_queue rx_queue tr tm->when "
                           "retrnsmt   uid  timeout inode\n"},
    [DEVICE_UDP_TABLE] = {AF_INET, IPPROTO_UDP, describe_internet,
                          "   sl  local_address rem_address   st tx_queue rx_queue tr tm->when "
                          "retrnsmt   uid  timeout inode ref pointer drops\n"},
    [DEVICE_UDP6_TABLE] = {AF_INET6, IPPROTO_UDP, describe_internet,
                           "  sl  local_address                         remote_address"
                           "                        st tx_queue rx_queue tr tm->when "
                           "retrnsmt   uid  timeout inode ref pointer drops\n"},
    [DEVICE_UNIX_TABLE] = {AF_UNIX, 0, describe_unix,
                           "Num       RefCount Protocol Flags    Type St Inode Path\n"},
};

/* The line stays empty unless the endpoint is a socket of this table. */
static void write_line(struct text *line, enum device file, uint32_t endpoint) {
    const struct table *table = &kinds[file];
    const struct socket_settings *settings = &socket_at(endpoint)->settings;
    if (endpoint == HEADING_ROW) {
        text_add(line, table->heading);
    } else if (end_at(endpoint)->in_use && end_at(endpoint)->is_socket &&
               settings->family == table->family && settings->protocol == table->protocol) {
        table->describe(line, endpoint);
    }
}

/* Steps over the endpoints that have never been used. */
static uint32_t endpoint_after(enum device file, uint32_t endpoint) {
    (void)file;
    uint32_t next = endpoint + 1;
    if (next < FIRST_NET_ENDPOINT && next >= 2 * tables()->channel_pool.extent) {
        next = FIRST_NET_ENDPOINT;
    }
    return next < FIRST_NET_ENDPOINT + tables()->net_endpoint_extent ? next : NO_ROW;
}

const struct rows socket_rows = {write_line, endpoint_after};
