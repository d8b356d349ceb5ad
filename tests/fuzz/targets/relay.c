/*
 * Outgoing TCP connections through the relay, with its site check and the upstream proxy, between
 * harness/mock_clients.h and harness/mock_sockets.h.
 *
 * The first step chooses a plan and a server's dialect. Each further one is something that a client
 * or a server does, which includes how much it takes at a time. At the end, harness/web_server.h
 * reads what has reached each server, and every site that it would serve must be an allowed one.
 */
#include "../harness/isolation.h"
#include "../harness/mock_clients.h"
#include "../harness/rewind.h"
#include "../harness/turns.h"
#include "../harness/web_server.h"

#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/egress.h"
#include "lib/network/outgoing.h"
#include "lib/network/resolver.h"
#include "lib/network/sites/site_check.h"
#include "lib/network/virtual_names.h"
#include "lib/service/service.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

enum plan_choice {
    PLAN_DIRECT,
    PLAN_AUDIT,
    PLAN_PROXY_AT_ADDRESS,
    PLAN_PROXY_IN_HOSTS, /* which gives it two addresses */
    PLAN_PROXY_IN_DNS,
    PLAN_COUNT,
};

enum {
    MAIL_PORT = 25,
    WEB_PORT = 443,
    PROXY_PORT = 3128,
};

#define TIMES_16(text)                                                                             \
    text text text text text text text text text text text text text text text text

static const char *const words[] = {"good.example",
                                    "evil.example",
                                    "mail.example",
                                    ".fine.example",
                                    "gateway",
                                    "192.0.2.1",
                                    "198.51.100.7",
                                    "GET ",
                                    "CONNECT ",
                                    " HTTP/1.1",
                                    "HTTP/1.1 200",
                                    "http://",
                                    "https://",
                                    "Host: ",
                                    "Content-Length: ",
                                    "Transfer-Encoding: ",
                                    "chunked",
                                    "\r\n",
                                    "[::ffff:",
                                    TIMES_16("0123456789abcdef"),
                                    NULL};

static const struct destination {
    const char *name; /* or NULL for one that is dialled by its address */
    uint8_t v4[4];
    uint16_t port;
} destinations[] = {
    {"good.example", {192, 0, 2, 1}, WEB_PORT},
    {"mail.example", {192, 0, 2, 1}, MAIL_PORT},
    {NULL, {198, 51, 100, 7}, WEB_PORT},
    {"gateway.fine.example", {192, 0, 2, 1}, WEB_PORT},
    {"proxy.example", {203, 0, 113, 1}, PROXY_PORT},
    {NULL, {203, 0, 113, 1}, PROXY_PORT},
    {NULL, {192, 0, 2, 2}, WEB_PORT},
};

static struct plan_rule rules[6];
static struct plan *chosen;
static const struct destination *dialled[MAX_MOCK_CLIENTS];
static char text[TRANSCRIPT_SIZE];

/* Only the relay asks the resolver here. */
bool packet_send_to_guest(const struct packet *packet, const void *payload) {
    (void)packet;
    (void)payload;
    expect(false, "the proxy's address is not shown to the guest");
    return false;
}

/* ---- Plans ---- */

static struct plan_rule tcp_rule(enum rule_kind kind, const char *name, uint16_t port) {
    return (struct plan_rule){kind, name, 0, port, port, .protocol = PROTOCOL_TCP};
}

static void prepare_plan(void) {
    static struct plan_gateway_host gateway = {.name = "gateway.fine.example", .port = WEB_PORT};
    rules[0] = tcp_rule(RULE_NAME, "mail.example", MAIL_PORT);
    rules[1] = tcp_rule(RULE_NAME, "good.example", WEB_PORT);
    rules[2] = tcp_rule(RULE_NAME, "*.fine.example", WEB_PORT);
    rules[3] = tcp_rule(RULE_NAME, "proxy.example", PROXY_PORT);
    rules[4] = tcp_rule(RULE_CIDR, "", WEB_PORT);
    rules[4].network = address_v4(198, 51, 100, 0);
    rules[5] = tcp_rule(RULE_CIDR, "", PROXY_PORT);
    rules[5].network = address_v4(203, 0, 113, 0);
    rules[4].prefix_length = rules[5].prefix_length = 96 + 24;
    chosen = turns_plan();
    chosen->rules = rules;
    chosen->rule_count = sizeof rules / sizeof *rules;
    chosen->gateway.hosts = &gateway;
    chosen->gateway.host_count = 1;
}

static void prepare_resolver(void) {
    static struct host_entry entries[2];
    static struct host_names names = {.server_count = 1, .entries = entries, .entry_count = 2};
    names.servers[0] = address_at_port(address_v4(192, 0, 2, 53), DNS_PORT);
    entries[0] = (struct host_entry){"listed.example", address_v4(203, 0, 113, 1)};
    entries[1] = (struct host_entry){"listed.example", address_v4(203, 0, 113, 2)};
    resolver_setup(&names);
}

static void adopt_plan(enum plan_choice choice) {
    chosen->audit = choice == PLAN_AUDIT;
    if (choice >= PLAN_PROXY_AT_ADDRESS) {
        chosen->upstream.name = choice == PLAN_PROXY_IN_HOSTS ? "listed.example" : "proxy.example";
        chosen->upstream.port = PROXY_PORT;
        chosen->upstream.has_address = choice == PLAN_PROXY_AT_ADDRESS;
        chosen->upstream.address = address_v4(203, 0, 113, 1);
    }
}

/* ---- Steps ---- */

/* As the resolver would have answered. */
static struct address resolve(const struct destination *place) {
    struct address address = address_v4(place->v4[0], place->v4[1], place->v4[2], place->v4[3]);
    if (place->name && (plan->upstream.name || egress_is_gateway_name(place->name))) {
        address = virtual_name_add(place->name, NULL);
    } else if (place->name) {
        egress_admit(place->name, &address);
    }
    return address_at_port(address, place->port);
}

static void dial(struct input *step) {
    static const struct request_header caller;
    size_t count = sizeof destinations / sizeof *destinations;
    const struct destination *place = &destinations[(uint64_t)step_number(step) % count];
    struct mock_client *client = mock_client_open();
    if (!client) {
        return;
    }
    dialled[client - mock_clients] = place;
    client->asked = client->peer = resolve(place);
    client->relay.flushes_before_reset = step_number(step) == 1;
    int error = -ENETUNREACH;
    if (egress_route(&caller, &client->peer, PROTOCOL_TCP)) {
        error = outgoing_open(&client->relay, &client->asked, &client->peer, &caller);
    }
    mock_client_start(client, error);
}

static struct span take_text(struct input *step) {
    return (struct span){text, step_text(step, words, text, sizeof text)};
}

static void write_as_client(struct input *step) {
    struct mock_client *client = mock_client_take(step);
    mock_client_write(client, take_text(step));
}

/* A name server's reply gets the ID of the query. */
static void send_as_server(struct input *step) {
    struct mock_socket *socket = mock_socket_take(step);
    struct span data = take_text(step);
    if (socket) {
        memcpy(data.bytes, socket->sent->bytes, socket->is_stream ? 0 : sizeof(uint16_t));
        mock_socket_deliver(socket, data);
    }
}

static void pass_time(struct input *step) {
    turns_pass_time((uint16_t)step_number(step));
}

/* What a live update does once it has read its plan. */
static void drop_rules(struct input *step) {
    chosen->rule_count = (uint64_t)step_number(step) % (plan->rule_count + 1);
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        if (relay->outer.site_check && !site_check_still_holds(relay->outer.site_check)) {
            mock_client_close(&mock_clients[relay->index], false);
        }
    }
}

/* seeds/relay.py has the same order. */
static void (*const actions[])(struct input *step) = {
    dial,
    write_as_client,
    mock_client_make_room,
    mock_client_end,
    mock_socket_accept,
    send_as_server,
    mock_socket_make_room,
    mock_socket_end,
    mock_sockets_run_short,
    pass_time,
    drop_rules,
};

/* ---- What must hold ---- */

static bool is_allowed_site(const char *name, uint16_t port) {
    static const char suffix[] = ".fine.example";
    struct address address;
    if (address_parse(name, &address)) {
        address.port = port;
        return egress_allows(&address, PROTOCOL_TCP);
    }
    size_t size = strlen(name);
    bool is_below = size > strlen(suffix) && strcmp(name + size - strlen(suffix), suffix) == 0 &&
                    strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == size &&
                    strcmp(name, "gateway.fine.example") != 0;
    return (port == WEB_PORT && (is_below || strcmp(name, "good.example") == 0)) ||
           (port == MAIL_PORT && strcmp(name, "mail.example") == 0) ||
           (port == PROXY_PORT && strcmp(name, "proxy.example") == 0);
}

/* Without a port, it may be the server's own site or one behind a tunnel. */
static void check_site(struct span sent, uint16_t port) {
    char name[DNS_NAME_SIZE] = "";
    expect(sent.size < sizeof name && !memchr(sent.bytes, 0, sent.size), "a site's name is plain");
    for (size_t i = 0; i < sent.size - (sent.bytes[sent.size - 1] == '.' ? 1 : 0); i++) {
        name[i] = (char)tolower((uint8_t)sent.bytes[i]);
    }
    bool has_any_rule = is_allowed_site(name, WEB_PORT) || is_allowed_site(name, MAIL_PORT) ||
                        is_allowed_site(name, PROXY_PORT);
    expect(port ? is_allowed_site(name, port) : has_any_rule, "a server reads only allowed sites");
}

static bool passes_in_one_piece(const struct mock_client *client, struct span stream, bool ends) {
    mock_sockets_run_short(&(struct input){(const uint8_t *)"", 0}); /* That is, of nothing. */
    int sink = backend_open_datagrams(&client->peer, NET_EVENT_FLOW, 0);
    struct site_check *check =
        site_check_start(MAX_MOCK_CLIENTS, &client->asked, &(struct request_header){0});
    return site_check_send(check, sink, stream) != -EACCES && (!ends || site_check_end(check));
}

static void check_cuts(struct mock_client *client, struct span sent) {
    if (client->error == -EACCES) {
        expect(!passes_in_one_piece(client, transcript_whole(client->written), true),
               "what is refused in pieces is refused whole");
    }
    expect(passes_in_one_piece(client, sent, client->socket->has_sent_all),
           "what passes in pieces passes whole");
}

/* Returns what follows the request for a tunnel. */
static struct span check_tunnel_request(const struct destination *place, struct span sent) {
    char target[DESTINATION_TEXT_SIZE];
    (void)snprintf(target, sizeof target, "%s:%u", place->name ? place->name : "198.51.100.7",
                   place->port);
    int size =
        snprintf(text, sizeof text, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
    expect(span_starts_with(sent, (struct span){text, (size_t)size}),
           "the proxy is asked for the destination that was judged");
    return span_after(sent, (size_t)size);
}

/* Returns what follows the head of the proxy's reply. */
static struct span check_tunnel_reply(struct span arrived) {
    expect(span_starts_with(arrived, (struct span){"HTTP/1.", 7}) &&
               span_starts_with(span_after(arrived, 8), (struct span){" 2", 2}),
           "a tunnel is used only once the proxy has agreed");
    for (char last = 0; arrived.size > 0; arrived = span_after(arrived, 1)) {
        if (arrived.bytes[0] == '\n' && last == '\n') {
            return span_after(arrived, 1);
        }
        if (arrived.bytes[0] != '\r') {
            last = arrived.bytes[0];
        }
    }
    expect(false, "a tunnel is used only after the proxy's whole reply");
    return arrived;
}

static void check_copies(struct mock_client *client, struct span sent, struct span arrived) {
    const struct mock_socket *socket = client->socket;
    expect(span_starts_with(transcript_whole(client->written), sent) &&
               span_starts_with(arrived, transcript_whole(client->received)),
           "bytes arrive unchanged and in order");
    expect(!socket->has_sent_all ||
               (client->relay.inner_state != INNER_OPEN && sent.size == client->written->size),
           "the server sees an orderly end only after the whole stream");
    expect(!client->has_received_all ||
               (socket->has_ending && arrived.size == client->received->size),
           "the client sees an orderly end only after the whole stream");
}

static void check_connection(struct mock_client *client, unsigned dialect, bool has_lost_rules) {
    const struct destination *place = dialled[client - mock_clients];
    struct span sent = transcript_whole(client->socket->sent);
    struct span arrived = transcript_whole(client->socket->arrived);
    if (plan->upstream.name && place->port == PROXY_PORT) {
        expect(!address_same(&client->socket->peer, &client->asked) &&
                   (!place->name || strcmp(place->name, plan->upstream.name) != 0),
               "the proxy itself is never reached");
        return;
    }
    if (plan->upstream.name) {
        expect(client->socket->peer.port == PROXY_PORT, "nothing passes the proxy by");
        sent = check_tunnel_request(place, sent);
        arrived = check_tunnel_reply(arrived);
    }
    check_copies(client, sent, arrived);
    if (!place->name || plan->audit) {
        expect(client->error != -EACCES || has_lost_rules,
               "only an enforced rule for a name refuses a site");
    } else if (place->port != PROXY_PORT) { /* A network covers that one too. */
        web_server_read(&(struct web_server){dialect, client->socket->has_sent_all, check_site},
                        sent);
        if (!has_lost_rules) {
            check_cuts(client, sent);
        }
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    mock_clients_setup();
    prepare_plan();
    prepare_resolver();
    rewind_mark();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct steps steps = {.rest = {data, size}};
    struct input step = {data, 0};
    rewind_to_mark();
    steps_next(&steps, &step);
    adopt_plan(input_number(&step, 1) % PLAN_COUNT);
    unsigned dialect = (unsigned)input_number(&step, 1);
    for (mock_clients_settle(); steps_next(&steps, &step); mock_clients_settle()) {
        actions[input_number(&step, 1) % (sizeof actions / sizeof *actions)](&step);
    }
    mock_clients_finish();
    bool has_lost_rules = plan->rule_count < sizeof rules / sizeof *rules;
    chosen->rule_count = sizeof rules / sizeof *rules;
    for (size_t i = 0; i < mock_client_count; i++) {
        if (mock_clients[i].is_established) {
            check_connection(&mock_clients[i], dialect, has_lost_rules);
        }
    }
    return 0;
}
