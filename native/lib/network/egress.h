/* The policy's rules for what may leave the sandbox, and the names that the guest has resolved. */
#pragma once

#include "ipc/dns.h"
#include "ipc/protocol.h"
#include "lib/plan/plan.h"

enum {
    DESTINATION_TEXT_SIZE = DNS_NAME_SIZE + sizeof ":65535/udp"
};

/* Whether `allow` covers it. `egress_permits` adds the gateway, and what an audit lets through. */
bool egress_allows(const struct address *address, enum protocol protocol);
bool egress_permits(const struct address *address, enum protocol protocol);

/* Whether a rule allows a site that a client asks a server for. */
bool egress_allows_site(const char *name, uint16_t port);

/* Whether a TCP connection there rests on a name alone, and so needs a site check. */
bool egress_rests_on_name(const struct address *address);

/* Words the destination as a rule that would allow it. */
void egress_spell(const struct address *address, enum protocol protocol,
                  char text[DESTINATION_TEXT_SIZE]);

/* Words it for the upstream proxy. Returns false for a virtual address whose name has given way. */
bool egress_spell_target(const struct address *address, char text[DESTINATION_TEXT_SIZE]);

/* The host of `network.http` that has this address and port, or NULL. */
const struct plan_gateway_host *egress_gateway_host_at(const struct address *address);
bool egress_is_gateway_name(const char *name);

/* Whether a TCP connection there is refused because it could lead to the upstream proxy. */
bool egress_may_reach_upstream(const struct address *address);

/* Whether anything may go to the name past both the gateway and the upstream proxy. */
bool egress_reaches_directly(const char *name);

/* The workload of the composition that has this virtual address or this name, or NULL. */
const struct plan_peer *egress_peer_at(const struct address *address);
const struct plan_peer *egress_peer_named(const char *name);

/* Whether the guest may connect there; if not, it is reported. Rewrites the host's address,
 * and a virtual one that is reached directly. */
bool egress_route(const struct request_header *guest, struct address *address,
                  enum protocol protocol);

/* Whether a rule allows the name. The second reports one that none does, and is true in an audit.
 */
bool egress_allows_name(const char *name);
bool egress_may_resolve(const struct request_header *guest, const char *name);

/* Whether a rule has that very name, and not a wildcard that covers it. */
bool egress_names_exactly(const char *name);

/* Remembers that a name has resolved to an address. */
void egress_admit(const char *name, const struct address *address);
