#include "host/network.h"

#include "lib/confine/fail.h"

#include <fcntl.h>

bool plan_uses_host_network(const struct plan *source) {
    for (size_t i = 0; i < source->host.rule_count; i++) {
        if (source->host.rules[i].verdict == CALL_SOCKET) {
            return true;
        }
    }
    return source->port_count > 0 || plan_has_egress(source) || source->peer_socket.name;
}

int network_open_namespace(void) {
    return (int)must(open("/proc/self/ns/net", O_RDONLY), "open the workload's network namespace");
}
