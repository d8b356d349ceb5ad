#include "lib/network/network.h"

void datagram_handle_event(struct event_tag tag) {
    switch (tag.source) {
    case NET_EVENT_NAME_SERVER:
        resolver_handle_reply(tag.index);
        break;
    case NET_EVENT_FLOW:
        flow_handle_reply(tag.index);
        break;
    case NET_EVENT_DATAGRAM:
        datagram_port_handle_client(tag.index);
        break;
    default:
        break;
    }
}
