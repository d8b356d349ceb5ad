/*
 * A table has a heading and a line for each socket, in the order of their endpoints. The open file
 * remembers which line it has come to, so a socket that opens or closes between two reads shifts
 * no other's line.
 */
#include "net/listing.h"

#include "net/sockets.h"
#include "text.h"

#include <linux/net.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    LINE_SIZE = 256,
    HEADING = 0, /* in place of an endpoint */
    NOT_LISTED = 0,
    ACCEPTS_CONNECTIONS = 1 << 16,
};

union bookmark {
    uint64_t word;
    struct {
        uint32_t endpoint;
        uint32_t offset; /* at which its line starts */
    };
};

static void add_hex(struct text *line, uint64_t number, int digits, const char *after) {
    while (digits-- > 0) {
        text_add_bytes(line, &"0123456789ABCDEF"[number >> 4 * digits & 0xf], 1);
    }
    text_add(line, after);
}

static void add_decimal(struct text *line, uint64_t number, size_t width, const char *after) {
    char bytes[sizeof "18446744073709551615"];
    struct text digits = text_in(bytes, sizeof bytes);
    text_add_number(&digits, number, 10);
    for (; width > digits.length; width--) {
        text_add(line, " ");
    }
    text_add(line, bytes);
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
    add_decimal(line, endpoint, 4, ": ");
    add_address(line, socket, socket->local);
    add_address(line, socket, socket->peer);
    add_hex(line, (uint64_t)state, 2, " ");
    add_hex(line, has_peer_inside ? 0 : ring_used(peer_of(endpoint)), 8, ":");
    add_hex(line, count_waiting(endpoint), 8, " 00:00000000 00000000 ");
    add_decimal(line, shared->boot.uid, 5, "        0 ");
    add_decimal(line, inode_of(endpoint), 0, " 1 0000000000000000");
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
    add_decimal(line, inode_of(endpoint), 5, name->size ? " " : "");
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
static void write_line(struct text *line, const struct table *table, uint32_t endpoint) {
    const struct socket_settings *settings = &socket_at(endpoint)->settings;
    tables_lock();
    if (endpoint == HEADING) {
        text_add(line, table->heading);
    } else if (end_at(endpoint)->in_use && end_at(endpoint)->is_socket &&
               settings->family == table->family && settings->protocol == table->protocol) {
        table->describe(line, endpoint);
    }
    tables_unlock();
}

/* Steps over the endpoints that have never been used. */
static uint32_t endpoint_after(uint32_t endpoint) {
    uint32_t next = endpoint + 1;
    if (next < FIRST_NET_ENDPOINT && next >= 2 * tables()->channel_pool.extent) {
        next = FIRST_NET_ENDPOINT;
    }
    return next < FIRST_NET_ENDPOINT + tables()->net_endpoint_extent ? next : MAX_ENDPOINTS;
}

long socket_table_read(struct description *table, struct transfer *transfer, int64_t offset) {
    union bookmark mark = {.word = open_file_of(table)->bookmark};
    mark.word = offset < mark.offset ? 0 : mark.word;
    long result = 0;
    while (mark.endpoint < MAX_ENDPOINTS && transfer->left > 0) {
        char bytes[LINE_SIZE];
        struct text line = text_in(bytes, sizeof bytes);
        write_line(&line, &kinds[table->device], mark.endpoint);
        size_t start = smaller((size_t)offset + transfer->done - mark.offset, line.length);
        size_t size = smaller(line.length - start, transfer->left);
        if (size < line.length - start && transfer->done > 0) {
            break; /* Its socket might be gone before the rest is read. */
        }
        result = transfer_store(transfer, bytes + start, size);
        if (result < 0 || start + size < line.length) {
            break;
        }
        mark.endpoint = endpoint_after(mark.endpoint);
        mark.offset += (uint32_t)line.length;
    }
    open_file_of(table)->bookmark = mark.word;
    return transfer_result(transfer, result);
}
