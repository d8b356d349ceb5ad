/* The rest of what options/arch/cc.h promises lwIP. */
#include "optional/stack/stack.h"

#include "lib/confine/fail.h"
#include "lib/network/clock.h"

#include <lwip/sys.h>
#include <sys/random.h>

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
