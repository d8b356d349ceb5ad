#include "lib/network/outgoing.h"

#include "lib/network/backend.h"
#include "lib/network/egress.h"
#include "lib/network/gateway_link.h"
#include "lib/network/peer_sockets.h"
#include "lib/network/sites/site_check.h"
#include "lib/network/upstream.h"
#include "lib/network/upstream_address.h"

bool outgoing_is_direct(const struct address *asked) {
    return !egress_gateway_host_at(asked) && !egress_peer_at(asked) && !upstream_carries(asked);
}

int outgoing_open(struct relay *relay, const struct address *asked, const struct address *peer,
                  const struct request_header *caller) {
    const struct plan_gateway_host *host = egress_gateway_host_at(asked);
    if (host) {
        return relay_adopt(relay, gateway_link_dial(relay, host));
    }
    const struct plan_peer *workload = egress_peer_at(asked);
    if (workload) {
        return relay_adopt(relay, peer_socket_dial(relay, workload, asked->port));
    }
    if (egress_rests_on_name(asked)) {
        relay->outer.site_check = site_check_start(relay->index, asked, caller);
    }
    if (upstream_carries(asked)) {
        upstream_start(relay, asked);
        return 0;
    }
    return relay_adopt(relay, backend_open_stream(peer, NET_EVENT_CONNECTION, relay->index));
}

int outgoing_continue(struct relay *relay, const struct address *peer) {
    if (relay->goes_through_upstream) {
        return upstream_continue(relay);
    }
    return relay->outer.kind == RELAY_SOCKET_PEER ? peer_socket_take_answer(relay->outer.id)
                                                  : backend_connect(relay->outer.id, peer);
}
