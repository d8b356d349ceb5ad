#include "core/guests.h"

#include <limits.h>
#include <signal.h>
#include <unistd.h>

static pid_t own_pid;

void guests_prepare(void) {
    own_pid = getpid();
}

/* Core can signal itself and the guest, and nothing else: a PID namespace or Landlock sees to that.
 */
bool is_guest(int64_t guest_id) {
    return guest_id > 0 && guest_id <= INT_MAX && guest_id != own_pid &&
           kill((pid_t)guest_id, 0) == 0;
}
