/* Stands for this folder in a build without lwIP. */
#include "lib/network/backend.h"

#include "lib/confine/fail.h"

static _Noreturn void refuse(void) {
    fail("unpack lwIP 2.1's source at /usr/local/src/lwip (on Debian, scripts/setup-lwip does), "
         "and install LiteShield again",
         "network.mode is stack (%s), but this LiteShield was built without lwIP",
         plan->network_origin);
}

void stack_open_link(struct net_setup *setup) {
    (void)setup;
    refuse();
}

const struct net_backend *stack_start(const struct net_setup *setup) {
    (void)setup;
    refuse();
}

void carrier_main(const struct net_setup *setup) {
    (void)setup;
    refuse();
}
