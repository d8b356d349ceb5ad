/* The loop that takes the guest's requests. */
#pragma once

#include <stdbool.h>

_Noreturn void doorbell_serve(int listener_fd, bool has_spare_cpu);
