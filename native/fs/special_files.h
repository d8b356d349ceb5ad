/* FIFOs and the names of sockets, on mounts where the host may have some of its own. */
#pragma once

#include "fs/backend.h"

/* The modes for the host, with the mark by which later runs know a sandbox's FIFO. */
mode_t fifo_mode_to_create(const struct place *place, mode_t mode);
mode_t fifo_mode_to_set(const struct place *place, mode_t mode);

/* Moves that mark from a fresh status to the place. */
void fifo_take_mark(struct place *place);

void fifo_note_created(const struct place *place);
bool fifo_is_for_guests(const struct place *place); /* false for any other type of file */
bool fifo_is_inherited(const struct place *place);  /* It was on the host before this run. */

/* A socket's node that the sandbox has made is no denied socket of the host's. */
void socket_note_created(const struct place *place);
extern int socket_offers_fd;

/* Whether the host is to reach a socket of this type that the guest binds there. */
bool socket_is_for_host(const struct place *place, int64_t guest_type);

/* Binds such a socket, and offers it to net for the channel. */
int socket_bind_for_host(const struct place *place, mode_t mode, int type, uint32_t channel);
