/* Net's end of the packet channel (see ipc/packet_channel.h), and how net wakes the guest. */
#pragma once

#include "ipc/channel.h"

/* Collected during one turn of the loop and delivered at its end. */
extern struct wakeups net_wakeups;

void packet_channel_setup(void);

/* Handles the guest's packets. Returns 0 if there are more, or else -1. */
int packet_channel_serve(void);

/* The housekeeper is woken once, at the end of the turn. */
void housekeeper_alert(void);
void housekeeper_wake_if_alerted(void);
