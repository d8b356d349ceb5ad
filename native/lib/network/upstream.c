#include "lib/network/upstream.h"

#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/egress.h"
#include "lib/network/resolver.h"
#include "lib/network/sites/site_check.h"
#include "lib/network/upstream_address.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    ADDRESS_LIFE_MILLIS = 30000,
    PATIENCE_MILLIS = 30000,
    LONGEST_REPLY = 16384,
    STATUS_OFFSET = sizeof "HTTP/1.1 " - 1,
    STATUS_END = STATUS_OFFSET + 3,
};

enum stage {
    AWAITING_ADDRESS,
    CONNECTING,
    AWAITING_REPLY,
};

/* There is one for each connection that can be outgoing, by its relay's index. */
static struct tunnel {
    enum stage stage;
    struct address asked;
    struct address proxy;
    uint32_t attempts; /* at the proxy's addresses */
    int64_t deadline;
    uint32_t reply_size;
    uint32_t line_size;               /* of the reply's current line, without carriage returns */
    char reply_start[STATUS_END + 1]; /* up to the status */
} tunnels[MAX_SITE_CHECKS];

static size_t preferred; /* of the proxy's addresses: the last one that has answered */
static int64_t addresses_expire;
static bool is_being_looked_up;
static int64_t next_retry; /* or 0 */

static void take_addresses(const struct dns_answer *answer) {
    if (answer->count > 0) { /* Otherwise the earlier ones are the best that we have. */
        upstream_address_count = MIN(answer->count, MAX_UPSTREAM_ADDRESSES);
        memcpy(upstream_addresses, answer->addresses,
               upstream_address_count * sizeof *upstream_addresses);
        addresses_expire = now_millis() + ADDRESS_LIFE_MILLIS;
    }
    is_being_looked_up = false;
    next_retry = now_millis();
}

static void take_v4_addresses(const struct dns_answer *answer) {
    if (answer->count == 0 && answer->status == DNS_FOUND) {
        resolver_look_up(plan->upstream.name, DNS_TYPE_AAAA, take_addresses);
    } else {
        take_addresses(answer);
    }
}

static void refresh_addresses(void) {
    if (plan->upstream.has_address) {
        upstream_addresses[0] = plan->upstream.address;
        upstream_address_count = 1;
    } else if (!is_being_looked_up && now_millis() >= addresses_expire) {
        is_being_looked_up = true;
        resolver_look_up(plan->upstream.name, DNS_TYPE_A, take_v4_addresses);
    }
}

void upstream_start(struct relay *relay, const struct address *asked) {
    relay->goes_through_upstream = true;
    tunnels[relay->index % MAX_SITE_CHECKS] =
        (struct tunnel){.asked = *asked, .deadline = now_millis() + PATIENCE_MILLIS};
    refresh_addresses();
}

static int give_up(const struct tunnel *tunnel, int error, const char *cause) {
    char destination[DESTINATION_TEXT_SIZE];
    char text[2 * DESTINATION_TEXT_SIZE];
    egress_spell(&tunnel->asked, PROTOCOL_TCP, destination);
    (void)snprintf(text, sizeof text, "%s: %s", destination, cause);
    report_send(&(struct report_details){.kind = REPORT_UPSTREAM_FAILED, .text = text});
    return error;
}

/* The socket's buffer is empty, so it takes all of it or has failed. */
static int send_request(struct relay *relay, struct tunnel *tunnel) {
    char target[DESTINATION_TEXT_SIZE];
    char request[3 * DESTINATION_TEXT_SIZE];
    if (!egress_spell_target(&tunnel->asked, target)) {
        return -ENETUNREACH;
    }
    int size = snprintf(request, sizeof request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target,
                        target);
    if (backend_send(relay->outer.id, (struct span){request, (size_t)size}) != size) {
        return give_up(tunnel, -ECONNREFUSED, "it has closed the connection");
    }
    tunnel->stage = AWAITING_REPLY;
    return -EINPROGRESS;
}

static int open_next_address(struct relay *relay, struct tunnel *tunnel) {
    if (relay->outer.id >= 0) {
        backend_close(relay->outer.id);
    }
    size_t choice = (preferred + tunnel->attempts++) % upstream_address_count;
    tunnel->proxy = address_at_port(upstream_addresses[choice], plan->upstream.port);
    relay->outer.id = backend_open_stream(&tunnel->proxy, NET_EVENT_CONNECTION, relay->index);
    return relay->outer.id < 0 ? relay->outer.id : backend_connect(relay->outer.id, &tunnel->proxy);
}

static int connect_to_proxy(struct relay *relay, struct tunnel *tunnel) {
    int result = tunnel->attempts == 0 ? open_next_address(relay, tunnel)
                                       : backend_connect(relay->outer.id, &tunnel->proxy);
    while (result != 0 && result != -EINPROGRESS && tunnel->attempts < upstream_address_count) {
        result = open_next_address(relay, tunnel);
    }
    if (result == 0) {
        preferred = (preferred + tunnel->attempts - 1) % upstream_address_count;
        return send_request(relay, tunnel);
    }
    return result == -EINPROGRESS ? result : give_up(tunnel, result, "it cannot be reached");
}

static int await_address(struct relay *relay, struct tunnel *tunnel) {
    if (upstream_address_count == 0) {
        return is_being_looked_up ? -EINPROGRESS
                                  : give_up(tunnel, -EHOSTUNREACH, "its own name has no address");
    }
    if (upstream_is_at(&tunnel->asked)) {
        return give_up(tunnel, -ENETUNREACH, "that is the proxy itself");
    }
    tunnel->stage = CONNECTING;
    return connect_to_proxy(relay, tunnel);
}

static int judge_reply(const struct tunnel *tunnel) {
    static const char version[] = "HTTP/1.";
    const char *status = tunnel->reply_start + STATUS_OFFSET;
    if (strncmp(tunnel->reply_start, version, strlen(version)) != 0 || status[-1] != ' ' ||
        strspn(status, "0123456789") != STATUS_END - STATUS_OFFSET) {
        return give_up(tunnel, -ECONNREFUSED, "its answer is not HTTP");
    }
    char cause[sizeof "it has answered 000"];
    (void)snprintf(cause, sizeof cause, "it has answered %.3s", status);
    return status[0] == '2' ? 0 : give_up(tunnel, -ECONNREFUSED, cause);
}

/* Returns whether the byte ends the reply's head. */
static bool take_reply_byte(struct tunnel *tunnel, char byte) {
    if (tunnel->reply_size < STATUS_END) {
        tunnel->reply_start[tunnel->reply_size] = byte;
    }
    tunnel->reply_size++;
    bool ends_empty_line = byte == '\n' && tunnel->line_size == 0;
    if (byte == '\n') {
        tunnel->line_size = 0;
    } else if (byte != '\r') {
        tunnel->line_size++;
    }
    return ends_empty_line;
}

/* It reads a byte at a time, because whatever follows the head is the server's, for the guest. */
static int read_reply(struct relay *relay, struct tunnel *tunnel) {
    while (tunnel->reply_size < LONGEST_REPLY) {
        char byte;
        long size = backend_receive(relay->outer.id, (struct span){&byte, 1});
        if (size == -EAGAIN) {
            return -EINPROGRESS;
        }
        if (size <= 0) {
            return give_up(tunnel, -ECONNREFUSED, "it has closed the connection");
        }
        if (take_reply_byte(tunnel, byte)) {
            relay->outer.readable = true;
            return judge_reply(tunnel);
        }
    }
    return give_up(tunnel, -ECONNREFUSED, "its answer is too long");
}

static int take_step(struct relay *relay, struct tunnel *tunnel) {
    switch (tunnel->stage) {
    case AWAITING_ADDRESS:
        return await_address(relay, tunnel);
    case CONNECTING:
        return connect_to_proxy(relay, tunnel);
    default:
        return read_reply(relay, tunnel);
    }
}

int upstream_continue(struct relay *relay) {
    struct tunnel *tunnel = &tunnels[relay->index % MAX_SITE_CHECKS];
    int result = take_step(relay, tunnel);
    if (result != -EINPROGRESS) {
        return result;
    }
    if (now_millis() >= tunnel->deadline) {
        preferred++;
        return give_up(tunnel, -ETIMEDOUT, "it has not answered in time");
    }
    if (!next_retry || tunnel->deadline < next_retry) {
        next_retry = tunnel->deadline;
    }
    return result;
}

int upstream_serve(void) {
    static bool has_started;
    if (!has_started && plan->upstream.name && plan_reaches_outside(plan)) {
        has_started = true;
        refresh_addresses();
        return 0; /* The resolver has a new deadline. */
    }
    if (next_retry && now_millis() >= next_retry) {
        next_retry = 0;
        relays_retry();
    }
    return next_retry ? millis_until(next_retry) : -1;
}
