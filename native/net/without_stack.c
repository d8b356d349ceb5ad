/* Replaces optional/stack/ in the usual net service, which no plan with lwIP executes. */
#include "lib/confine/fail.h"
#include "lib/network/backend.h"
#include "net/stack.h"

const struct net_backend *stack_start(const struct net_setup *setup) {
    (void)setup;
    fail(NULL, "this net service has no lwIP");
}
