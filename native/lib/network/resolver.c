/*
 * Answers the guest's DNS queries, for allowed names only. None of the guest's bytes are passed on:
 * net asks the host's name server a question of its own. It builds its own reply from addresses,
 * which the guest may then connect to, and passes other records on as the server has sent them.
 */
#include "lib/network/resolver.h"

#include "lib/confine/fail.h"
#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/datagrams.h"
#include "lib/network/egress.h"
#include "lib/network/search_domains.h"

#include <errno.h>
#include <strings.h>
#include <sys/random.h>

enum {
    MAX_LOOKUPS = 128,
    QUERY_TIMEOUT_MILLIS = 2000,
    QUERY_ID_COUNT = 4096,
    UPSTREAM_REPLY_SIZE = 4096,
    LOCAL_SECONDS_TO_LIVE = 30,
};

/* The guest's port, and the address at which it has asked. */
struct resolver_client {
    uint16_t port;
    struct address server;
};

static struct lookup {
    struct resolver_client client;
    struct dns_question question; /* the guest's */
    struct dns_question upstream; /* under an ID that the guest does not know */
    size_t spelling;              /* which of the name's spellings that has: see search_domains.h */
    size_t server;
    int64_t deadline;
    int socket;
    bool active;
} lookups[MAX_LOOKUPS];

static size_t active_count;
static const struct host_names *host;

/*
 * The kernel draws these before the filter forbids it, and they are used in turn. Only somebody who
 * can read the queries could tell that they repeat. Each query also leaves from a random port.
 */
static uint16_t query_ids[QUERY_ID_COUNT];
static size_t query_count;

void resolver_setup(const struct host_names *names) {
    host = names;
    if (host->server_count > 0 && getrandom(query_ids, sizeof query_ids, 0) != sizeof query_ids) {
        fail(NULL, "cannot get random numbers for DNS queries");
    }
}

static void send_reply(struct resolver_client client, const uint8_t *message, size_t size) {
    struct packet packet = {.kind = PACKET_DATAGRAM,
                            .size = (uint32_t)size,
                            .port = client.port,
                            .remote = client.server};
    packet_send_to_guest(&packet, message);
}

/* The guest has a loopback of its own, so the host's is shown as the address that leads there. */
static void reply(struct resolver_client client, const struct dns_question *question,
                  const struct dns_answer *found) {
    struct dns_answer answer = {.status = found->status, .seconds_to_live = found->seconds_to_live};
    for (size_t i = 0; i < found->count; i++) {
        struct address address = found->addresses[i];
        bool local = address_is_loopback(&address) || address_is_wildcard(&address);
        if (!local || question->type == DNS_TYPE_A) {
            answer.addresses[answer.count++] = local ? address_of_host() : address;
            egress_admit(question->name, &address);
        }
    }
    uint8_t message[DNS_MESSAGE_SIZE];
    send_reply(client, message, dns_write_reply(message, question, &answer));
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

/* Asks the lookup's current server, or the next that can be asked. */
static void ask(struct lookup *lookup) {
    for (; lookup->server < host->server_count; lookup->server++) {
        uint8_t message[DNS_MESSAGE_SIZE];
        lookup->upstream.id = query_ids[query_count++ % QUERY_ID_COUNT];
        struct span query = {(char *)message, dns_write_query(message, &lookup->upstream)};
        lookup->socket = backend_open_datagrams(
            &host->servers[lookup->server], NET_EVENT_NAME_SERVER, (uint32_t)(lookup - lookups));
        if (lookup->socket >= 0 && backend_send(lookup->socket, query) > 0) {
            lookup->deadline = now_millis() + QUERY_TIMEOUT_MILLIS;
            return;
        }
        if (lookup->socket >= 0) {
            backend_close(lookup->socket);
        }
    }
    finish(lookup, &(struct dns_answer){.status = DNS_SERVER_FAILURE});
}

static void ask_next_server(struct lookup *lookup) {
    backend_close(lookup->socket);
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
    bool is_ours = egress_peer_named(owner) || strcasecmp(owner, HOST_NAME) == 0;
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

void resolver_handle_query(const struct packet *guest, struct span guest_message) {
    struct resolver_client client = {guest->port, guest->remote};
    struct dns_question question;
    if (!dns_read_query((const uint8_t *)guest_message.bytes, guest_message.size, &question)) {
        return;
    }
    struct dns_answer answer = {.status = DNS_FOUND, .seconds_to_live = LOCAL_SECONDS_TO_LIVE};
    if (!dns_asks_for_addresses(&question)) {
        handle_other_type(client, &question);
    } else if (search_domains_is_guests_try(host, question.name) ||
               !egress_may_resolve(&guest->caller, question.name)) {
        reply_empty(client, &question, DNS_NO_SUCH_NAME);
    } else if (find_locally(&question, &answer)) {
        reply(client, &question, &answer);
    } else {
        start_lookup(client, &question);
    }
}

void resolver_handle_reply(uint32_t index) {
    struct lookup *lookup = &lookups[index % MAX_LOOKUPS];
    if (!lookup->active) {
        return;
    }
    uint8_t message[UPSTREAM_REPLY_SIZE];
    struct dns_answer answer = {.status = DNS_SERVER_FAILURE};
    long size = backend_receive(lookup->socket, (struct span){(char *)message, sizeof message});
    if (size == -EAGAIN ||
        (size >= 0 && !dns_read_reply(message, (size_t)size, &lookup->upstream, &answer))) {
        return;
    }
    if (answer.status == DNS_SERVER_FAILURE) {
        ask_next_server(lookup);
        return;
    }
    backend_close(lookup->socket);
    if (!dns_asks_for_addresses(&lookup->question)) {
        release(lookup);
        send_reply(lookup->client, message,
                   dns_adapt_reply(message, (size_t)size, &lookup->question));
    } else if (answer.status != DNS_NO_SUCH_NAME || !ask_next_spelling(lookup)) {
        finish(lookup, &answer);
    }
}

int resolver_serve(void) {
    int soonest = -1;
    for (struct lookup *lookup = lookups; active_count > 0 && lookup < lookups + MAX_LOOKUPS;
         lookup++) {
        if (lookup->active && lookup->deadline <= now_millis()) {
            ask_next_server(lookup);
        }
        if (lookup->active) {
            int64_t left = lookup->deadline - now_millis();
            soonest = events_sooner(soonest, left > 0 ? (int)left : 0);
        }
    }
    return soonest;
}
