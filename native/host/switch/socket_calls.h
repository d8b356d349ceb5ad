/* The workload's socket calls. Each returns the call's result, CALL_CONTINUES or CALL_IS_PENDING.
 */
#pragma once

#include "host/switch/call.h"
#include "host/switch/sockets.h"

/* Whether the workload is handed the host's sockets. Otherwise every byte is relayed. */
extern bool hands_in_sockets;
extern bool workload_is_fenced;

/* Whether its connections to the loopback lead to the workload that this sandbox joins. */
extern bool dials_joined_loopback;

long take_connect(const struct call *call, const struct guest_socket *socket,
                  const struct guest_address *address);
long take_bind(const struct call *call, const struct guest_socket *socket,
               const struct guest_address *address);
long take_listen(const struct call *call, const struct guest_socket *socket);
long take_name_query(const struct call *call, const struct guest_socket *socket);

/* Makes a call that stays inside, just as it was asked. */
long call_inside(const struct call *call, const struct guest_socket *socket,
                 const struct guest_address *address);

/* Makes it now, as this process. */
int call_make(const struct call *call, int socket, const struct guest_address *address);

/* Makes it in a process that has the caller's files and identity. */
void impersonation_setup(int procfs);
long impersonate_caller(const struct call *call, int socket, const struct guest_address *address);
