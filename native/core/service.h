/*
 * The core service: process 1 of the guest's PID namespace.
 *
 * Being init makes it safe from the guest's signals, lets it use the guest's process IDs, keeps its
 * own `kill` from reaching anything else, and ends every guest process when it exits. It has one
 * thread, and no request makes it wait.
 */
#pragma once

#include "lib/init/init.h"

enum core_event {
    CORE_EVENT_WAKE = INIT_EVENT_COUNT,
    CORE_EVENT_MANAGER,
    CORE_EVENT_COMMANDS,
    CORE_EVENT_PROCESS_ENDED,
    CORE_EVENT_STREAM_READY,
};

_Noreturn void core_main(const struct core_setup *setup);
