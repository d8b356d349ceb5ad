#include "lib/service/service.h"
#include "ipc/areas.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

struct shared *shared;
struct shared_layout areas;
const struct plan *plan;
int report_fd = -1;

void ipc_wake_futex(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void ipc_wake_net(void) {
    /* Among the services only net names itself as a watcher, and it is awake if it gets here. */
}
