/* FIFOs and the names of sockets, on mounts where the host may have some of its own. */
#pragma once

#include "fs/backend.h"

/* A FIFO connects guests only, so on a host mount just those that the sandbox has made will open.
 */
void fifo_note_created(const struct place *place);

/* A socket's node that the sandbox has made is no denied socket of the host's. */
void socket_note_created(const struct place *place);
extern int socket_offers_fd;
