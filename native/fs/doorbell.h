/* The loop that takes the guest's requests. */
#pragma once

#include <stdbool.h>

/* For the other serving threads. They sleep until doorbell_serve has begun and needs them. */
_Noreturn void doorbell_assist(void);

_Noreturn void doorbell_serve(int listener_fd, bool has_spare_cpu);
