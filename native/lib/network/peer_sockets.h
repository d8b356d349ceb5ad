/* Both sides of the handshake on a peer socket, which ipc/peer_socket.h describes. */
#pragma once

#include "ipc/peer_socket.h"
#include "lib/network/relay.h"
#include "lib/plan/plan.h"

/* These send the request, and return what is to be the relay's outer socket, or -errno. */
int peer_socket_dial(struct relay *relay, const struct plan_peer *peer, uint16_t port);
int peer_socket_dial_joined(struct relay *relay, struct peer_request request);
int peer_socket_send_request(struct relay *relay, int connection, struct peer_request request);

/* These return 0, -EINPROGRESS or the failure. */
int peer_socket_take_answer(int connection);
int peer_socket_take_request(int connection, struct peer_request *request);

void peer_socket_answer(int connection, int error);
