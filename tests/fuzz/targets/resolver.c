/*
 * The resolver and the rules that rest on its answers, between a guest's queries, as datagrams or
 * through harness/mock_clients.h, and name servers on harness/mock_sockets.h.
 *
 * The first step chooses a plan. Each further one is something that the guest or a name server
 * does. Every rule has a port of its own, so a port says which rule has let an address through.
 */
#include "../harness/isolation.h"
#include "../harness/mock_clients.h"
#include "../harness/rewind.h"
#include "../harness/turns.h"

#include "lib/network/datagrams.h"
#include "lib/network/dns_frame.h"
#include "lib/network/egress.h"
#include "lib/network/resolver.h"
#include "lib/network/resolver_streams.h"
#include "lib/network/virtual_names.h"
#include "lib/service/service.h"

#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

enum plan_choice {
    PLAN_DIRECT,
    PLAN_AUDIT,
    PLAN_GATEWAY,
    PLAN_UPSTREAM,
    PLAN_CONTAINER,
    PLAN_COUNT,
};

enum {
    FIRST_PORT = 1000,
    BURST = 130, /* more queries than the resolver takes at once */
    MAX_QUERIES = 160,
    MAX_ADDRESSES = 32,
    MAX_DELIVERIES = MAX_STEPS,
    HEADER_SIZE = 12,
    LARGEST_DATAGRAM = 4096,
};

#define TIMES_8(text) text text text text text text text text

static const char *const words[] = {
    "good",    "evil",   "fine",       "example",  "corp", "test",
    "gateway", "listed", "liteshield", "internal", "_tcp", "?" TIMES_8("0123456") "0123456",
    NULL};

static struct plan_rule rules[] = {
    {RULE_NAME, "good.example", .protocol = PROTOCOL_TCP},
    {RULE_NAME, "*.fine.example", .protocol = PROTOCOL_TCP},
    {RULE_NAME, "good", .protocol = PROTOCOL_TCP}, /* The search domains complete it. */
    {RULE_NAME, "fine.corp.test", .protocol = PROTOCOL_TCP},
    {RULE_NAME, "listed.example", .protocol = PROTOCOL_TCP},
    {RULE_NAME, "*.test.example", .protocol = PROTOCOL_UDP},
    {RULE_PEER, "peer", .protocol = PROTOCOL_TCP},
    {RULE_HOST, HOST_NAME, .protocol = PROTOCOL_TCP},
};

enum {
    RULES = sizeof rules / sizeof *rules
};

static const char *const host_domains[] = {"corp.test", "corp.example"};
static struct host_names names;
static struct plan *chosen;
static char text[TRANSCRIPT_SIZE];

/* The guest's datagrams, by the port that each was sent from. */
static struct query {
    struct dns_question question;
    bool awaits_reply;
} queries[MAX_QUERIES];
static size_t query_count;

/* What the name servers have sent, and where each piece of it lies. */
static struct transcript delivered;
static struct delivery {
    const struct mock_socket *socket;
    struct span data;
} deliveries[MAX_DELIVERIES];
static size_t delivery_count;

/* The guest tries to reach each of these, under each rule. */
static struct address addresses[MAX_ADDRESSES];
static size_t address_count;

/* ---- Which names are allowed ---- */

static bool covers(const struct plan_rule *rule, const char *name) {
    return fnmatch(rule->name, name, FNM_CASEFOLD) == 0;
}

/* A container shares only the first of the host's domains. */
static bool is_completion(const char *stem, const char *name) {
    for (size_t i = 0; i < (plan->container.is_set ? 1 : 2); i++) {
        char whole[2 * DNS_NAME_SIZE];
        (void)snprintf(whole, sizeof whole, "%s.%s", stem, host_domains[i]);
        if (strcasecmp(whole, name) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_asked_for_rule(const struct plan_rule *rule, const char *name) {
    return rule->kind == RULE_NAME && (covers(rule, name) || is_completion(rule->name, name));
}

static bool may_leave(const char *name) {
    for (size_t i = 0; i < RULES; i++) {
        if (is_asked_for_rule(&rules[i], name)) {
            return true;
        }
    }
    return false;
}

static bool may_be_asked(const struct dns_question *question) {
    const char *name = question->name;
    if (dns_asks_for_addresses(question)) {
        bool is_for_proxy = plan->upstream.name && (strcmp(name, plan->upstream.name) == 0 ||
                                                    is_completion(plan->upstream.name, name));
        return plan->audit || is_for_proxy || may_leave(name);
    }
    const char *protocol = strchrnul(name, '.');
    bool is_service = question->type == DNS_TYPE_SRV && name[0] == '_' &&
                      fnmatch("._[tu][cd]p.*", protocol, FNM_CASEFOLD) == 0;
    return may_leave(name) || (is_service && may_leave(protocol + strlen("._tcp.")));
}

/* ---- What leaves ---- */

static struct span query_on(const struct mock_socket *socket) {
    return span_after(transcript_whole(socket->sent), socket->is_stream ? DNS_PREFIX_SIZE : 0);
}

static bool read_query(struct span message, struct dns_question *question) {
    return dns_read_query((const uint8_t *)message.bytes, message.size, question);
}

static void check_departure(const struct mock_socket *socket) {
    expect(address_same(&socket->peer, &names.servers[0]) ||
               address_same(&socket->peer, &names.servers[1]),
           "only the host's name servers are asked");
    struct span sent = query_on(socket);
    struct dns_question question;
    if (sent.size == 0) {
        return;
    }
    expect(read_query(sent, &question) && may_be_asked(&question), "no forbidden name leaves");
    uint8_t plain[DNS_MESSAGE_SIZE];
    expect(dns_write_query(plain, &question) == sent.size && !memcmp(plain, sent.bytes, sent.size),
           "a query carries nothing but its name and type");
}

/* ---- What becomes allowed ---- */

static bool holds_address(struct span data, const struct address *address) {
    size_t offset = address_is_v4(address) ? V4_OFFSET : 0;
    return memmem(data.bytes, data.size, address->bytes + offset, sizeof address->bytes - offset);
}

/* A reply counts if it has the query's ID. On a stream it may have come in several pieces. */
static bool was_given(const struct plan_rule *rule, const struct address *address) {
    for (size_t i = 0; i < delivery_count; i++) {
        const struct mock_socket *socket = deliveries[i].socket;
        struct span reply = socket->is_stream
                                ? span_after(transcript_whole(socket->arrived), DNS_PREFIX_SIZE)
                                : deliveries[i].data;
        struct dns_question question;
        if (holds_address(reply, address) && read_query(query_on(socket), &question) &&
            memcmp(reply.bytes, query_on(socket).bytes, sizeof question.id) == 0 &&
            dns_asks_for_addresses(&question) && is_asked_for_rule(rule, question.name)) {
            return true;
        }
    }
    return false;
}

static bool is_listed(const struct plan_rule *rule, const struct address *address) {
    for (size_t i = 0; i < names.entry_count; i++) {
        if (covers(rule, names.entries[i].name) &&
            address_same_host(address, names.entries[i].address)) {
            return true;
        }
    }
    return false;
}

static bool is_nearby(const struct address *address) {
    const uint8_t *v4 = address->bytes + V4_OFFSET;
    bool is_link_local = address_is_v4(address)
                             ? v4[0] == 169 && v4[1] == 254
                             : address->bytes[0] == 0xfe && address->bytes[1] >> 6 == 2;
    return is_link_local || address_is_loopback(address) || address_is_wildcard(address);
}

static void check_route(const struct plan_rule *rule, struct address asked) {
    asked.port = rule->first_port;
    struct address peer = asked;
    if (!egress_allows(&asked, rule->protocol) || !egress_route(NULL, &peer, rule->protocol)) {
        return;
    }
    if (rule->kind == RULE_HOST) {
        expect(address_same_host(&asked, address_of_host()), "a host rule leads to the host");
    } else if (rule->kind == RULE_PEER) {
        expect(address_same_host(&peer, plan->peers[0].address), "a peer rule leads to the peer");
    } else if (address_is_virtual(&peer)) {
        expect(covers(rule, virtual_name_at(&peer)->name), "a virtual address has an allowed name");
    } else {
        expect(was_given(rule, &peer) || is_listed(rule, &peer),
               "a rule admits only addresses that its own names were given");
        expect(!is_nearby(&peer), "a name leads neither to this host nor to its link");
    }
}

static void check_routes(void) {
    for (size_t i = 0; i < address_count; i++) {
        for (size_t rule = 0; rule < RULES; rule++) {
            check_route(&rules[rule], addresses[i]);
        }
    }
}

/* ---- What the guest is told ---- */

static void learn_address(struct address address) {
    for (size_t i = 0; i < address_count; i++) {
        if (address_same_host(&address, addresses[i])) {
            return;
        }
    }
    if (address_count < MAX_ADDRESSES) {
        addresses[address_count++] = address;
    }
}

static void take_reply(const struct dns_question *question, struct span reply) {
    static struct address found[DNS_MAX_ADDRESSES];
    struct dns_answer answer = {.addresses = found};
    expect(dns_read_reply((const uint8_t *)reply.bytes, reply.size, question, &answer),
           "a reply answers the guest's own question");
    for (size_t i = 0; i < MIN(answer.count, 4); i++) {
        learn_address(found[i]);
    }
}

bool packet_send_to_guest(const struct packet *packet, const void *payload) {
    struct query *query = &queries[packet->port];
    size_t limit = MIN(MAX(query->question.reply_limit, DNS_MESSAGE_SIZE), LARGEST_DATAGRAM);
    expect(query->awaits_reply, "a query is answered only once");
    expect(packet->size <= limit, "a reply fits the guest's limit");
    query->awaits_reply = false;
    take_reply(&query->question, (struct span){(char *)payload, packet->size});
    return true;
}

/* Returns false unless a whole message is next. */
static bool take_frame(struct span *stream, struct span *message) {
    const uint8_t *prefix = (const uint8_t *)stream->bytes;
    size_t size = stream->size >= DNS_PREFIX_SIZE ? (size_t)prefix[0] << 8 | prefix[1] : 0;
    *message = (struct span){stream->bytes + DNS_PREFIX_SIZE, size};
    bool is_whole = stream->size >= DNS_PREFIX_SIZE + size;
    *stream = span_after(*stream, DNS_PREFIX_SIZE + size);
    return is_whole;
}

static void take_stream_replies(const struct mock_client *client) {
    struct span written = transcript_whole(client->written);
    struct span received = transcript_whole(client->received);
    for (struct span reply; take_frame(&received, &reply);) {
        struct span query;
        struct dns_question question;
        expect(take_frame(&written, &query) && read_query(query, &question),
               "each reply on a stream follows a query");
        take_reply(&question, reply);
    }
}

/* ---- Steps ---- */

static struct span take_text(struct input *step, size_t offset) {
    return (struct span){text,
                         offset + step_text(step, words, text + offset, sizeof text - offset)};
}

static struct span with_prefix(struct span message) {
    memmove(text + DNS_PREFIX_SIZE, message.bytes, message.size);
    text[0] = (char)(message.size >> 8);
    text[1] = (char)message.size;
    return (struct span){text, DNS_PREFIX_SIZE + message.size};
}

static void send_datagram(struct span message) {
    if (query_count < MAX_QUERIES) {
        struct packet packet = {.port = (uint16_t)query_count, .remote = address_of_resolver()};
        struct query *query = &queries[query_count++];
        query->awaits_reply = read_query(message, &query->question);
        resolver_handle_query(&packet, message);
    }
}

static void ask_in_datagrams(struct input *step) {
    size_t count = step_number(step) == BURST ? BURST : 1;
    struct span message = take_text(step, 0);
    for (size_t i = 0; i < count; i++) {
        send_datagram(message);
    }
}

static void open_stream(struct input *step) {
    (void)step;
    struct mock_client *client = mock_client_open();
    if (client) {
        int id = resolver_stream_open(&client->relay, &(struct request_header){0});
        mock_client_start(client, relay_adopt(&client->relay, id));
    }
}

static void ask_on_stream(struct input *step) {
    struct mock_client *client = mock_client_take(step);
    bool is_framed = step_number(step) != 0;
    struct span data = take_text(step, 0);
    mock_client_write(client, is_framed ? with_prefix(data) : data);
}

static void deliver(struct mock_socket *socket, struct span data) {
    struct span copy = transcript_room(&delivered, data.size);
    transcript_add(&delivered, data);
    deliveries[delivery_count++] = (struct delivery){socket, copy};
    mock_socket_deliver(socket, copy);
}

static void send_as_server(struct input *step) {
    struct mock_socket *socket = mock_socket_take(step);
    if (socket) {
        deliver(socket, take_text(step, 0));
    }
}

/* The reply starts as the query does. The step gives its flags, and a record that it repeats. */
static void answer_as_server(struct input *step) {
    struct mock_socket *socket = mock_socket_take(step);
    struct dns_question question;
    if (!socket || !read_query(query_on(socket), &question)) {
        return;
    }
    uint16_t flags = (uint16_t)step_number(step) ^ 0x8000;
    uint8_t count = (uint8_t)step_number(step);
    size_t start = HEADER_SIZE + strlen(question.name) + 2 + 2 * sizeof(uint16_t);
    memcpy(text, query_on(socket).bytes, start);
    text[2] = (char)(flags >> 8);
    text[3] = (char)flags;
    text[7] = (char)count;
    struct span record = span_after(take_text(step, start), start);
    struct span reply = {text, start + record.size};
    for (size_t i = 1; i < count && reply.size + record.size < sizeof text / 4; i++) {
        memcpy(text + reply.size, record.bytes, record.size);
        reply.size += record.size;
        text[reply.size - 1] = (char)(text[reply.size - 1] + (char)i);
    }
    deliver(socket, socket->is_stream ? with_prefix(reply) : reply);
}

static void pass_time(struct input *step) {
    turns_pass_time((uint16_t)step_number(step));
}

static void end_workload(struct input *step) {
    (void)step;
    resolver_streams_reset();
}

/* seeds/resolver.py has the same order. */
static void (*const actions[])(struct input *step) = {
    ask_in_datagrams,       open_stream,        ask_on_stream,
    mock_client_make_room,  mock_client_end,    answer_as_server,
    send_as_server,         mock_socket_accept, mock_socket_end,
    mock_sockets_run_short, pass_time,          end_workload,
};

/* ---- Plans ---- */

static void prepare_host(void) {
    need(mkdir("/etc", 0755), "make a directory");
    write_file("/etc/resolv.conf", "nameserver 192.0.2.53\nnameserver 2001:db8::53\n"
                                   "search corp.test corp.example.\noptions rotate ndots:2\n");
    write_file("/etc/hosts", "192.0.2.9 listed.example evil.example # both\n"
                             "127.0.0.1 listed.fine.example\n::1 listed.fine.example\n");
    host_names_read(&names);
}

static void prepare_plan(void) {
    static struct plan_peer peer = {.name = "peer"};
    peer.address = address_v4(240, 0, 0, 1);
    for (size_t i = 0; i < RULES; i++) {
        rules[i].first_port = rules[i].last_port = (uint16_t)(FIRST_PORT + i);
    }
    chosen = turns_plan();
    chosen->rules = rules;
    chosen->rule_count = RULES;
    chosen->peers = &peer;
    chosen->peer_count = 1;
    for (uint8_t last = 1; last <= 4; last++) {
        learn_address(address_v4(192, 0, 2, last));
    }
    learn_address(address_v4(192, 0, 2, 9));
    learn_address(address_loopback(true));
}

static void adopt_plan(enum plan_choice choice) {
    static struct plan_gateway_host gateway_hosts[] = {
        {.name = "gateway.example", .port = 443}, {.name = "gateway.fine.example", .port = 443}};
    chosen->audit = choice == PLAN_AUDIT;
    if (choice == PLAN_GATEWAY) {
        chosen->gateway.hosts = gateway_hosts;
        chosen->gateway.host_count = 2;
    } else if (choice == PLAN_UPSTREAM) {
        chosen->upstream = (struct plan_upstream){.name = "proxy", .port = FIRST_PORT + 1};
    } else if (choice == PLAN_CONTAINER) {
        chosen->container = (struct plan_container){.is_set = true,
                                                    .search_domains = {"evil.test", "corp.test"},
                                                    .search_domain_count = 2,
                                                    .dots_of_a_full_name = 5};
        host_names_adapt_to_container(&names, &chosen->container);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    isolate();
    mock_clients_setup();
    prepare_host();
    prepare_plan();
    resolver_setup(&names);
    rewind_mark();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct steps steps = {.rest = {data, size}};
    struct input step = {data, 0};
    rewind_to_mark();
    steps_next(&steps, &step);
    adopt_plan(input_number(&step, 1) % PLAN_COUNT);
    for (mock_clients_settle(); steps_next(&steps, &step); mock_clients_settle()) {
        actions[input_number(&step, 1) % (sizeof actions / sizeof *actions)](&step);
    }
    mock_clients_finish();
    for (size_t i = 0; i < query_count; i++) {
        expect(!queries[i].awaits_reply, "every query is answered");
    }
    for (size_t i = 0; i < mock_client_count; i++) {
        take_stream_replies(&mock_clients[i]);
    }
    for (size_t i = 0; i < mock_socket_count; i++) {
        check_departure(&mock_sockets[i]);
    }
    check_routes();
    return 0;
}
