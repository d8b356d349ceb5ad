/* The users and groups of guest processes. See ipc/credentials.h. */
#pragma once

#include "tables.h"
#include "thread.h"

#include <signal.h>
#include <sys/socket.h>

static inline struct credentials *current_credentials(void) {
    return &shared->credentials[current_process()->slot];
}

static inline bool is_superuser(void) {
    return current_credentials()->user.effective == 0;
}

/* A process that has ended counts as the workload's first user. */
struct identity identity_of_process(int pid);

static inline struct ucred credentials_for_socket(int pid) {
    struct identity identity = identity_of_process(pid);
    return (struct ucred){pid, identity.uid, identity.gid};
}

bool credentials_include_group(uint32_t group);
/* Whether the caller has the bits of `wanted`, such as R_OK, in the mode of an object. */
bool credentials_permit(struct identity owner, uint32_t mode, uint32_t wanted);
/* Whether the caller may signal or reschedule the process. */
bool credentials_may_control(int pid);
/* The kernel names the caller as the sender of every signal. */
void credentials_name_sender(siginfo_t *info);

/* Whether the caller may take any of the policy's group IDs, or else any of its user IDs. */
bool credentials_may_take_any(bool group);
/* Gives or takes capabilities as Linux does when the caller's user IDs have changed. */
void credentials_follow_user(struct id_set before);

void credentials_start(uint32_t slot);
void credentials_copy(uint32_t from_slot, uint32_t to_slot);
void credentials_after_exec(void);
