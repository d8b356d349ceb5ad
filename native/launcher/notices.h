/*
 * A manager that starts commands inside the sandbox also gets each report, as one datagram of
 * JSON, so that it can show a denial to whoever asked for the command that caused it.
 */
#pragma once

#include "lib/service/report.h"

/* It never waits. What the manager has no room for is still printed, and in the events. */
void notices_send(const struct report *report);

/* Tells a command that has failed of the limits that the sandbox has met since the last one did. */
void notices_send_new_limits(uint32_t command);
