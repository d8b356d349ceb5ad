/* The compiler refuses outside networking in the host engine, so only a damaged plan gets here. */
#include "host/network.h"

#include "confine/fail.h"

static _Noreturn void refuse(void) {
    fail("compile the bundle again", "the host engine has no outside network");
}

void network_prepare_guest(int monitor_socket) {
    (void)monitor_socket;
    refuse();
}

void network_start(const struct net_setup *setup, int core_socket) {
    (void)setup;
    (void)core_socket;
    refuse();
}

void network_attach(int listener) {
    (void)listener;
    refuse();
}

void network_take_call(const struct seccomp_notif *call) {
    (void)call;
    refuse();
}

void network_handle_event(struct event_tag tag, uint32_t events) {
    (void)tag;
    (void)events;
    refuse();
}

int network_timeout(void) {
    refuse();
}

bool network_has_drained(void) {
    refuse();
}

int *network_list_descriptors(int *list) {
    return list;
}
