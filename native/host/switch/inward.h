/* Incoming connections that are relayed. */
#pragma once

#include "lib/service/service.h"

void inward_setup(const struct net_setup *net);
int inward_serve(void);
void inward_close(void);

/* The workload is about to listen on the port, or has. */
void inward_note_listener(uint16_t port);
bool inward_has_listened(uint16_t port);

/* Lets a listener that is handed in share a published port, and then leaves the clients to it. */
void inward_share(uint32_t index);
void inward_retire(uint32_t index);
int inward_resume(uint32_t index);
