/* The guest's own inotify instances. */
#pragma once

#include <stdint.h>

void watches_start(void);
/* If the number is an inotify instance's, closes that. */
void watches_close(int64_t guest_handle);
