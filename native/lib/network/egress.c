/* Decides what may leave the sandbox. The address that is checked is the one that is connected to.
 */
#include "lib/network/egress.h"

#include "lib/network/upstream_address.h"
#include "lib/network/virtual_names.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

enum {
    MAX_ADMISSIONS = 4096,
    V4_LINK_LOCAL_PREFIX = 96 + 16,
    V6_LINK_LOCAL_PREFIX = 10,
    WHOLE_ADDRESS_PREFIX = 128,
};

/* What allowed names have resolved to. When it is full, the oldest give way. */
static struct admission {
    struct address address;
    char name[DNS_NAME_SIZE];
} admissions[MAX_ADMISSIONS];
static size_t admission_count;

const struct plan_peer *egress_peer_at(const struct address *address) {
    for (size_t i = 0; i < plan->peer_count; i++) {
        if (address_same_host(address, plan->peers[i].address)) {
            return &plan->peers[i];
        }
    }
    return NULL;
}

const struct plan_peer *egress_peer_named(const char *name) {
    for (size_t i = 0; i < plan->peer_count; i++) {
        if (strcasecmp(name, plan->peers[i].name) == 0) {
            return &plan->peers[i];
        }
    }
    return NULL;
}

const struct plan_gateway_host *egress_gateway_host_at(const struct address *address) {
    const struct virtual_name *known = virtual_name_at(address);
    for (size_t i = 0; i < plan->gateway.host_count; i++) {
        const struct plan_gateway_host *host = &plan->gateway.hosts[i];
        bool is_same = host->has_address ? address_same_host(address, host->address)
                                         : known && strcmp(known->name, host->name) == 0;
        if (is_same && host->port == address->port) {
            return host;
        }
    }
    return NULL;
}

/* Port 0 stands for any. */
static bool is_gateway_site(const char *name, uint16_t port) {
    for (size_t i = 0; i < plan->gateway.host_count; i++) {
        const struct plan_gateway_host *host = &plan->gateway.hosts[i];
        if (strcasecmp(name, host->name) == 0 && (port == 0 || port == host->port)) {
            return true;
        }
    }
    return false;
}

bool egress_is_gateway_name(const char *name) {
    return is_gateway_site(name, 0);
}

static bool rule_covers_name(const struct plan_rule *rule, const char *name) {
    if (rule->kind != RULE_NAME && rule->kind != RULE_PEER) {
        return rule->kind == RULE_HOST && strcasecmp(name, HOST_NAME) == 0;
    }
    if (rule->name[0] != '*') {
        return strcasecmp(name, rule->name) == 0;
    }
    const char *suffix = rule->name + 1;
    size_t length = strlen(name);
    return length > strlen(suffix) && strcasecmp(name + length - strlen(suffix), suffix) == 0;
}

bool egress_allows_name(const char *name) {
    for (size_t i = 0; i < plan->rule_count; i++) {
        if (rule_covers_name(&plan->rules[i], name)) {
            return true;
        }
    }
    return egress_is_gateway_name(name);
}

bool egress_reaches_directly(const char *name) {
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        if (rule_covers_name(rule, name) &&
            (rule->protocol == PROTOCOL_UDP || !plan->upstream.name)) {
            return true;
        }
    }
    return plan->audit && !plan->upstream.name;
}

bool egress_names_exactly(const char *name) {
    if (plan->upstream.name && strcasecmp(name, plan->upstream.name) == 0) {
        return true;
    }
    for (size_t i = 0; i < plan->rule_count; i++) {
        if (plan->rules[i].kind == RULE_NAME && strcasecmp(name, plan->rules[i].name) == 0) {
            return true;
        }
    }
    return false;
}

bool egress_may_resolve(const struct request_header *guest, const char *name) {
    if (egress_allows_name(name)) {
        return true;
    }
    report_send(&(struct report_details){
        .kind = REPORT_NO_NAME, .guest = guest, .audited = plan->audit, .text = name});
    return plan->audit;
}

/* The most recent one from `*age` on, or NULL. */
static const struct admission *next_admission(const struct address *address, size_t *age) {
    while (*age < admission_count && *age < MAX_ADMISSIONS) {
        const struct admission *admission =
            &admissions[(admission_count - ++*age) % MAX_ADMISSIONS];
        if (address_same_host(address, admission->address)) {
            return admission;
        }
    }
    return NULL;
}

void egress_admit(const char *name, const struct address *address) {
    size_t age = 0;
    /* Messages use the latest name of an address, so only a repeat of that one is left out. */
    const struct admission *latest = next_admission(address, &age);
    if (latest && strcasecmp(latest->name, name) == 0 && age < MAX_ADMISSIONS / 2) {
        return;
    }
    struct admission *admission = &admissions[admission_count++ % MAX_ADMISSIONS];
    admission->address = *address;
    (void)snprintf(admission->name, sizeof admission->name, "%s", name);
}

static bool has_prefix(const struct address *address, const struct address *network,
                       unsigned length) {
    unsigned whole = length / 8;
    return address_is_v4(address) == address_is_v4(network) &&
           memcmp(address->bytes, network->bytes, whole) == 0 &&
           (length % 8 == 0 ||
            (address->bytes[whole] ^ network->bytes[whole]) >> (8 - length % 8) == 0);
}

/*
 * Where clouds hand out credentials outside the link-local ranges.
 * liteshield/policy/destinations.py has the same list. Azure's is also its name server, which is no
 * concern here.
 */
static bool is_metadata_service(const struct address *address) {
    const struct address services[] = {
        address_v4(100, 100, 100, 200),                         /* Alibaba */
        address_v4(168, 63, 129, 16),                           /* Azure */
        address_v4(192, 0, 0, 192),                             /* Oracle */
        {.bytes = {0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54}}, /* Amazon's instances */
        {.bytes = {0xfd, 0x00, 0x0e, 0xc2, [14] = 0x00, 0x23}}, /* Amazon's pods */
        {.bytes = {0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54}}, /* Google */
    };
    for (size_t i = 0; i < sizeof services / sizeof *services; i++) {
        if (address_same_host(address, services[i])) {
            return address->port != DNS_PORT;
        }
    }
    return false;
}

/*
 * How long a rule's prefix must be to cover the address. Only a rule that is meant for it covers a
 * link-local address or a metadata service. For any other address this is 0.
 */
static unsigned shortest_prefix_for(const struct address *address) {
    if (is_metadata_service(address)) {
        return WHOLE_ADDRESS_PREFIX;
    }
    struct address v4 = address_v4(169, 254, 0, 0);
    struct address v6 = {.bytes = {0xfe, 0x80}};
    if (has_prefix(address, &v4, V4_LINK_LOCAL_PREFIX)) {
        return V4_LINK_LOCAL_PREFIX;
    }
    return has_prefix(address, &v6, V6_LINK_LOCAL_PREFIX) ? V6_LINK_LOCAL_PREFIX : 0;
}

static bool rule_covers_address(const struct plan_rule *rule, const struct address *address,
                                const struct plan_peer *peer) {
    if (address_same_host(address, address_of_host())) {
        return rule->kind == RULE_HOST;
    }
    if (address_is_virtual(address)) {
        const struct virtual_name *known = virtual_name_at(address);
        return known && rule->kind == RULE_NAME && rule_covers_name(rule, known->name);
    }
    if (peer || rule->kind == RULE_PEER) {
        return peer && rule->kind == RULE_PEER && strcmp(rule->name, peer->name) == 0;
    }
    if (rule->kind == RULE_CIDR) {
        return rule->prefix_length >= shortest_prefix_for(address) &&
               has_prefix(address, &rule->network, rule->prefix_length);
    }
    /* Whoever runs a name's server chooses its addresses, so a name never leads to those. */
    size_t age = 0;
    for (const struct admission *known;
         !shortest_prefix_for(address) && (known = next_admission(address, &age));) {
        if (rule_covers_name(rule, known->name)) {
            return true;
        }
    }
    return false;
}

static bool rule_covers_port(const struct plan_rule *rule, enum protocol protocol, uint16_t port) {
    return rule->protocol == protocol && port >= rule->first_port && port <= rule->last_port;
}

bool egress_allows(const struct address *address, enum protocol protocol) {
    const struct plan_peer *peer = egress_peer_at(address);
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        if (rule_covers_port(rule, protocol, address->port) &&
            rule_covers_address(rule, address, peer)) {
            return true;
        }
    }
    return false;
}

bool egress_allows_site(const char *name, uint16_t port) {
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        if (rule->kind == RULE_NAME && rule_covers_port(rule, PROTOCOL_TCP, port) &&
            rule_covers_name(rule, name)) {
            return !is_gateway_site(name, port);
        }
    }
    return false;
}

bool egress_rests_on_name(const struct address *address) {
    const struct plan_peer *peer = egress_peer_at(address);
    bool has_name_rule = false;
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        if (!rule_covers_port(rule, PROTOCOL_TCP, address->port) ||
            !rule_covers_address(rule, address, peer)) {
            continue;
        }
        if (rule->kind != RULE_NAME) {
            return false;
        }
        has_name_rule = true;
    }
    return has_name_rule;
}

static void spell_as(const char *name, const struct address *address,
                     char text[DESTINATION_TEXT_SIZE]) {
    char number[INET6_ADDRSTRLEN];
    bool v4 = address_is_v4(address);
    inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? V4_OFFSET : 0), number,
              sizeof number);
    if (name || v4) {
        (void)snprintf(text, DESTINATION_TEXT_SIZE, "%s:%u", name ? name : number, address->port);
    } else {
        (void)snprintf(text, DESTINATION_TEXT_SIZE, "[%s]:%u", number, address->port);
    }
}

/* The name under which a rule would allow the address, or NULL. */
static const char *name_of(const struct address *address) {
    if (address_same_host(address, address_of_host())) {
        return "host";
    }
    const struct plan_peer *peer = egress_peer_at(address);
    if (peer) {
        return peer->name;
    }
    const struct virtual_name *virtual = virtual_name_at(address);
    if (virtual) {
        return virtual->name;
    }
    size_t age = 0;
    const struct admission *known =
        shortest_prefix_for(address) ? NULL : next_admission(address, &age);
    return known ? known->name : NULL;
}

void egress_spell(const struct address *address, enum protocol protocol,
                  char text[DESTINATION_TEXT_SIZE]) {
    spell_as(name_of(address), address, text);
    if (protocol == PROTOCOL_UDP) {
        memcpy(text + strlen(text), "/udp", sizeof "/udp");
    }
}

bool egress_spell_target(const struct address *address, char text[DESTINATION_TEXT_SIZE]) {
    const struct virtual_name *known = virtual_name_at(address);
    spell_as(known ? known->name : NULL, address, text);
    return known || !address_is_virtual(address);
}

static void report_destination(enum report_kind kind, const struct request_header *guest,
                               const struct address *address, enum protocol protocol,
                               bool enforced) {
    char text[DESTINATION_TEXT_SIZE];
    egress_spell(address, protocol, text);
    report_send(
        &(struct report_details){.kind = kind, .guest = guest, .audited = !enforced, .text = text});
}

static bool is_audited(const struct address *address, enum protocol protocol) {
    return plan->audit && (protocol == PROTOCOL_TCP || !egress_peer_at(address)) &&
           (address_same_host(address, address_of_host()) || !shortest_prefix_for(address));
}

bool egress_permits(const struct address *address, enum protocol protocol) {
    bool is_for_gateway = protocol == PROTOCOL_TCP && egress_gateway_host_at(address);
    return is_for_gateway || egress_allows(address, protocol) || is_audited(address, protocol);
}

/*
 * The proxy may have addresses and names that we do not know. So its port is reached elsewhere only
 * under a rule for that one port, and not under a range.
 */
bool egress_may_reach_upstream(const struct address *address) {
    if (!plan->upstream.name || address->port != plan->upstream.port || egress_peer_at(address)) {
        return false;
    }
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        if (rule->first_port == rule->last_port &&
            rule_covers_port(rule, PROTOCOL_TCP, address->port) &&
            rule_covers_address(rule, address, NULL)) {
            return upstream_is_at(address);
        }
    }
    return egress_permits(address, PROTOCOL_TCP) || upstream_is_at(address);
}

/* The kernel takes all of these to mean this host. */
static bool is_local(const struct address *address) {
    return address_is_loopback(address) || address_is_wildcard(address) ||
           (address_is_v4(address) && address->bytes[V4_OFFSET] == 0);
}

/*
 * As for any other name, the name server's choice never leads to this host, to metadata or
 * into the virtual range.
 */
static bool take_real_address(struct address *address) {
    const struct virtual_name *known = virtual_name_at(address);
    if (!known || !known->has_real_address) {
        return false;
    }
    *address = address_at_port(known->real_address, address->port);
    return !is_local(address) && !shortest_prefix_for(address) && !address_is_virtual(address);
}

bool egress_route(const struct request_header *guest, struct address *address,
                  enum protocol protocol) {
    if (is_local(address)) {
        return false; /* An honest guest keeps these to itself. */
    }
    if (protocol == PROTOCOL_TCP && egress_gateway_host_at(address)) {
        return true;
    }
    if (protocol == PROTOCOL_TCP && egress_may_reach_upstream(address)) {
        report_destination(REPORT_UPSTREAM_ITSELF, guest, address, protocol, true);
        return false;
    }
    if (!egress_allows(address, protocol)) {
        bool goes_ahead = is_audited(address, protocol);
        report_destination(REPORT_NO_ROUTE, guest, address, protocol, !goes_ahead);
        if (!goes_ahead) {
            return false;
        }
    }
    if (address_is_virtual(address)) {
        return (protocol == PROTOCOL_TCP && upstream_carries(address)) ||
               take_real_address(address);
    }
    if (address_same_host(address, address_of_host())) {
        *address = address_at_port(address_loopback(true), address->port);
    }
    return true;
}
