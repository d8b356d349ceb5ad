/* The monitor's half of ipc/porter.h. A process has at most one porter, and none while it is idle.
 */
#pragma once

#include "kvm/thread.h"

/* After a pread64 or pwrite64 that took an exit. */
void porter_consider(struct thread *thread, guest_ptr tray);
