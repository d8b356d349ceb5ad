/*
 * Starts each plugin under a parent of its own. The two have their own PID, mount and network
 * namespaces, and the filter is installed before the plugin's program is executed. The parent
 * prints what the plugin writes, so that it holds no terminal, and says why it ended.
 */
#pragma once

#include "lib/service/service.h"

/* For the outer init. It stores what fs needs to reach each plugin. */
void plugins_start(struct plugin_files files[MAX_PLUGINS]);
