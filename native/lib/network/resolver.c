/*
 * Answers the guest's DNS queries, for allowed names only. None of the guest's bytes are passed on:
 * net asks the host's name server a question of its own. It builds its own reply from addresses,
 * which the guest may then connect to, and passes other records on as the server has sent them.
 * A query takes the same path whether it has come in a datagram or on a stream.
 */
#include "lib/network/resolver.h"

#include "lib/network/clock.h"
#include "lib/network/datagrams.h"
#include "lib/network/egress.h"
#include "lib/network/name_servers.h"
#include "lib/network/resolver_streams.h"
#include "lib/network/search_domains.h"
#include "lib/network/virtual_names.h"
#include "lib/service/events.h"
#include "lib/service/service.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

enum {
    MAX_LOOKUPS = MAX_EXCHANGES, /* Each has the exchange with its own index. */
    LARGEST_DATAGRAM = 4096,
    LOCAL_SECONDS_TO_LIVE = 30,
};

struct resolver_client {
    answer_taker *take; /* for a lookup of our own, which needs none of the rest */
    bool gets_virtual_address;
    bool has_stream;
    struct stream_ticket stream;
    uint16_t port; /* For a datagram: the guest's port, and the address at which it has asked. */
    struct address server;
};

static struct lookup {
    struct resolver_client client;
    size_t server;
    size_t spelling;              /* of the name in `upstream`: see search_domains.h */
    struct dns_question question; /* the guest's */
    struct dns_question upstream;
    bool active;
} lookups[MAX_LOOKUPS];

static size_t active_count;
static const struct host_names *host;

/* Those of the one answer that is being handled. */
static struct address found_addresses[DNS_MAX_ADDRESSES];

static void send_reply(struct resolver_client client, const uint8_t *message, size_t size) {
    if (client.has_stream) {
        resolver_stream_reply(client.stream, message, size);
        return;
    }
    struct packet packet = {.kind = PACKET_DATAGRAM,
                            .size = (uint32_t)size,
                            .port = client.port,
                            .remote = client.server};
    packet_send_to_guest(&packet, message);
}

/* It has only an IPv4 address, and has that whatever the name server has said. */
static void reply_with_virtual_address(struct resolver_client client,
                                       const struct dns_question *question,
                                       const struct dns_answer *found) {
    uint8_t message[DNS_MESSAGE_SIZE];
    struct address address =
        virtual_name_add(question->name, found->count > 0 ? found->addresses : NULL);
    struct dns_answer answer = {.status = DNS_FOUND,
                                .seconds_to_live = LOCAL_SECONDS_TO_LIVE,
                                .count = question->type == DNS_TYPE_A ? 1 : 0,
                                .addresses = &address};
    send_reply(client, message, dns_write_reply(message, question, &answer));
}

/* The guest has a loopback of its own, so the host's is shown as the address that leads there. */
static void reply_with_addresses(struct resolver_client client, const struct dns_question *question,
                                 const struct dns_answer *found) {
    static uint8_t message[DNS_LARGEST_MESSAGE];
    struct dns_answer answer = *found;
    answer.count = 0; /* Those that are shown take the places of those that were found. */
    for (size_t i = 0; i < found->count; i++) {
        struct address address = found->addresses[i];
        bool local = address_is_loopback(&address) || address_is_wildcard(&address);
        if ((!local || question->type == DNS_TYPE_A) && !address_is_virtual(&address)) {
            answer.addresses[answer.count++] = local ? address_of_host() : address;
            egress_admit(question->name, &address);
        }
    }
    send_reply(client, message, dns_write_reply(message, question, &answer));
}

static void reply(struct resolver_client client, const struct dns_question *question,
                  const struct dns_answer *found) {
    if (client.take) {
        client.take(found);
    } else if (client.gets_virtual_address) {
        reply_with_virtual_address(client, question, found);
    } else {
        reply_with_addresses(client, question, found);
    }
}

static void reply_empty(struct resolver_client client, const struct dns_question *question,
                        enum dns_status status) {
    reply(client, question, &(struct dns_answer){.status = status});
}

/* Returns whether the host knows the name without asking, in either family. */
static bool find_locally(const struct dns_question *question, struct dns_answer *answer) {
    bool wants_v4 = question->type == DNS_TYPE_A;
    const struct plan_peer *peer = egress_peer_named(question->name);
    if (peer) {
        answer->addresses[0] = peer->address;
        answer->count = wants_v4 ? 1 : 0;
        return true;
    }
    bool known = strcasecmp(question->name, HOST_NAME) == 0;
    if (known && wants_v4) {
        answer->addresses[answer->count++] = address_of_host();
    }
    for (size_t i = 0; i < host->entry_count; i++) {
        const struct host_entry *entry = &host->entries[i];
        bool matches = strcasecmp(entry->name, question->name) == 0;
        if (matches && address_is_v4(&entry->address) == wants_v4 &&
            answer->count < DNS_MAX_ADDRESSES) {
            answer->addresses[answer->count++] = entry->address;
        }
        known |= matches;
    }
    return known;
}

static void release(struct lookup *lookup) {
    lookup->active = false;
    active_count--;
}

static void finish(struct lookup *lookup, const struct dns_answer *answer) {
    release(lookup);
    reply(lookup->client, &lookup->question, answer);
}

static uint32_t index_of(const struct lookup *lookup) {
    return (uint32_t)(lookup - lookups);
}

/* Asks the lookup's current server, or the next that can be asked. */
static void ask(struct lookup *lookup) {
    for (; lookup->server < host->server_count; lookup->server++) {
        const struct address *server = &host->servers[lookup->server];
        if (name_server_ask(index_of(lookup), server, &lookup->upstream) == 0) {
            return;
        }
    }
    finish(lookup, &(struct dns_answer){.status = DNS_SERVER_FAILURE});
}

static void ask_next_server(struct lookup *lookup) {
    lookup->server++;
    ask(lookup);
}

/* Returns false if the name has no further spelling. */
static bool ask_next_spelling(struct lookup *lookup) {
    lookup->upstream = lookup->question;
    if (!search_domains_spell(host, &lookup->spelling, &lookup->upstream)) {
        return false;
    }
    lookup->server = 0;
    ask(lookup);
    return true;
}

static void start_lookup(struct resolver_client client, const struct dns_question *question) {
    for (struct lookup *lookup = lookups; lookup < lookups + MAX_LOOKUPS; lookup++) {
        if (!lookup->active) {
            *lookup = (struct lookup){.active = true, .client = client, .question = *question};
            active_count++;
            ask_next_spelling(lookup);
            return;
        }
    }
    reply_empty(client, question, DNS_SERVER_FAILURE);
}

/* The records of a service are under `_SERVICE._tcp.NAME`, and are allowed with the name. */
static const char *owner_of(const struct dns_question *question) {
    const char *protocol = strchrnul(question->name, '.');
    bool is_service = question->type == DNS_TYPE_SRV && question->name[0] == '_' &&
                      (strncasecmp(protocol, "._tcp.", strlen("._tcp.")) == 0 ||
                       strncasecmp(protocol, "._udp.", strlen("._udp.")) == 0);
    return is_service ? protocol + strlen("._tcp.") : question->name;
}

/*
 * Programs ask for these by the way, so a name that is not allowed is not reported. HTTPS and SVCB
 * records would have a client use addresses that were never admitted, and hide the site's name.
 */
static void handle_other_type(struct resolver_client client, const struct dns_question *question) {
    const char *owner = owner_of(question);
    bool is_only_the_gateways =
        (egress_is_gateway_name(owner) || egress_is_gateway_name(question->name)) &&
        !egress_reaches_directly(owner);
    bool is_ours =
        egress_peer_named(owner) || strcasecmp(owner, HOST_NAME) == 0 || is_only_the_gateways;
    if (!egress_allows_name(owner) && !egress_allows_name(question->name)) {
        reply_empty(client, question, DNS_NO_SUCH_NAME);
    } else if (question->type >= DNS_FIRST_META_TYPE && question->type <= DNS_LAST_META_TYPE) {
        reply_empty(client, question, DNS_NOT_IMPLEMENTED);
    } else if (is_ours || question->type == DNS_TYPE_HTTPS || question->type == DNS_TYPE_SVCB) {
        reply_empty(client, question, DNS_FOUND);
    } else {
        start_lookup(client, question);
    }
}

/* A proxy would take such a name for an address, which no rule has been asked about. */
static bool looks_like_address(const char *name) {
    const char *dot = strrchr(name, '.');
    return isdigit((uint8_t)(dot ? dot[1] : name[0]));
}

static void find_addresses(struct resolver_client client, const struct dns_question *question) {
    struct dns_answer answer = {.status = DNS_FOUND,
                                .seconds_to_live = LOCAL_SECONDS_TO_LIVE,
                                .addresses = found_addresses};
    const char *name = question->name;
    bool is_known = find_locally(question, &answer);
    bool is_gateways = egress_is_gateway_name(name) && strcasecmp(name, HOST_NAME) != 0;
    client.gets_virtual_address =
        !client.take && (is_gateways || (plan->upstream.name && !is_known));
    bool needs_real_address = !client.gets_virtual_address ||
                              (question->type == DNS_TYPE_A && egress_reaches_directly(name));
    if (client.gets_virtual_address && !is_gateways && looks_like_address(name)) {
        client.gets_virtual_address = false;
        reply_empty(client, question, DNS_NO_SUCH_NAME);
    } else if (!is_known && needs_real_address) {
        start_lookup(client, question);
    } else {
        reply(client, question, &answer);
    }
}

void resolver_look_up(const char *name, uint16_t type, answer_taker *take) {
    struct dns_question question = {.type = type};
    (void)snprintf(question.name, sizeof question.name, "%s", name);
    find_addresses((struct resolver_client){.take = take}, &question);
}

static void handle_question(struct resolver_client client, const struct request_header *guest,
                            const struct dns_question *question) {
    if (!dns_asks_for_addresses(question)) {
        handle_other_type(client, question);
    } else if (search_domains_is_guests_try(host, question->name) ||
               !egress_may_resolve(guest, question->name)) {
        reply_empty(client, question, DNS_NO_SUCH_NAME);
    } else {
        find_addresses(client, question);
    }
}

void resolver_handle_query(const struct packet *guest, struct span guest_message) {
    struct resolver_client client = {.port = guest->port, .server = guest->remote};
    struct dns_question question;
    if (dns_read_query((const uint8_t *)guest_message.bytes, guest_message.size, &question)) {
        question.reply_limit = MIN(question.reply_limit, LARGEST_DATAGRAM);
        handle_question(client, &guest->caller, &question);
    }
}

static bool handle_stream_query(struct stream_ticket ticket, const struct request_header *guest,
                                struct span guest_message) {
    struct resolver_client client = {.has_stream = true, .stream = ticket};
    struct dns_question question;
    if (!dns_read_query((const uint8_t *)guest_message.bytes, guest_message.size, &question)) {
        return false;
    }
    question.reply_limit = DNS_LARGEST_MESSAGE;
    handle_question(client, guest, &question);
    return true;
}

/* A sandbox with no way out has no name server, and takes no streams. */
void resolver_setup(const struct host_names *names) {
    host = names;
    if (host->server_count > 0) {
        name_servers_setup();
        resolver_streams_setup(handle_stream_query);
    }
}

static void pass_records_on(struct lookup *lookup, struct span upstream_reply) {
    uint8_t *message = (uint8_t *)upstream_reply.bytes;
    release(lookup);
    send_reply(lookup->client, message,
               dns_adapt_reply(message, upstream_reply.size, &lookup->question));
}

void resolver_handle_reply(uint32_t index) {
    struct lookup *lookup = &lookups[index % MAX_LOOKUPS];
    if (!lookup->active) {
        return;
    }
    struct dns_answer answer = {.addresses = found_addresses};
    struct span upstream_reply;
    int error = name_server_take_reply(index_of(lookup), &answer, &upstream_reply);
    if (error == -EAGAIN) {
        return;
    }
    if (error || answer.status == DNS_SERVER_FAILURE) {
        ask_next_server(lookup);
    } else if (!dns_asks_for_addresses(&lookup->question)) {
        pass_records_on(lookup, upstream_reply);
    } else if (answer.status != DNS_NO_SUCH_NAME || !ask_next_spelling(lookup)) {
        finish(lookup, &answer);
    }
}

static void give_up_on_silent_servers(void) {
    for (uint32_t index = 0; active_count > 0 && index < MAX_LOOKUPS; index++) {
        if (lookups[index].active && name_server_deadline(index) <= now_millis()) {
            name_server_give_up(index);
            ask_next_server(&lookups[index]);
        }
    }
}

/* Giving up may leave a reply for a stream, and a stream may start a lookup, hence the order. */
int resolver_serve(void) {
    give_up_on_silent_servers();
    int soonest = resolver_streams_serve();
    for (uint32_t index = 0; active_count > 0 && index < MAX_LOOKUPS; index++) {
        if (lookups[index].active) {
            soonest = events_sooner(soonest, millis_until(name_server_deadline(index)));
        }
    }
    return soonest;
}
