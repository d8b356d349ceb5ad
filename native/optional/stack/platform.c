/* The rest of what options/arch/cc.h promises lwIP. */
#include "optional/stack/stack.h"

#include "lib/confine/fail.h"
#include "lib/network/clock.h"

#include <lwip/init.h>
#include <lwip/sys.h>
#include <sys/random.h>

/* The stack relies on details of lwIP's TCP, so a new series needs a review and tests/stack. */
#if LWIP_VERSION_MAJOR != 2 || LWIP_VERSION_MINOR < 1 || LWIP_VERSION_MINOR > 2
#error "LiteShield needs the source of lwIP 2.1 or 2.2"
#endif

enum {
    POOL_SIZE = 64 /* 256 bytes, which getrandom always gives whole */
};

uint32_t random_number(void) {
    static uint32_t pool[POOL_SIZE];
    static size_t left;
    if (left == 0) {
        must(getrandom(pool, sizeof pool, 0), "get random numbers");
        left = POOL_SIZE;
    }
    return pool[--left];
}

u32_t sys_now(void) {
    return (u32_t)now_millis();
}

void fail_assertion(const char *message) {
    fail(NULL, "lwIP has failed a check of its own: %s", message);
}
