#include "lib/confine/descendants.h"

#include "lib/confine/children.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"

#include <signal.h>
#include <sys/wait.h>

static void (*next_on_failure)(void);

/* One signal is enough, because Linux lets no process fork while it is on its way. */
void descendants_kill(void) {
    if (layers.has_namespaces) {
        return;
    }
    kill(-1, SIGKILL);
    while (wait_for_child(-1, NULL, __WALL, NULL) > 0) {
    }
}

static void kill_after_failure(void) {
    next_on_failure();
    descendants_kill();
}

void descendants_kill_on_failure(void) {
    next_on_failure = on_failure;
    on_failure = kill_after_failure;
}
