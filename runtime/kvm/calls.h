/* The host calls that the runtime may ask for. The monitor's filter checks each of them again. */
#pragma once

#include "kvm/thread.h"

void calls_serve(struct thread *thread);
