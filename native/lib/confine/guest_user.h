/*
 * Who a guest of the userspace or kvm engine is on the host. It opens no file itself, so it needs
 * none of the caller's rights. Started by root it gets an ID that owns nothing, and a way out of
 * its filter would then not end at root.
 */
#pragma once

#include <stdint.h>

/* It is the user's ID and the group's. 0 leaves the guest the caller's. */
extern uint32_t guest_host_id;

/* For the workload, and for core, which may then signal and reschedule it as its own user. */
void guest_user_become(void);

/* For the file finder, which may then look into the guest's processes. It keeps its capabilities.
 */
void guest_user_assume_for_files(void);
