/*
 * The fs service's part of a live update. A thread waits for the manager, and lets the requests
 * that have begun end. It holds all others back until the update is committed or given up.
 */
#pragma once

/* For set-up. Passes the manager what a joined sandbox needs, which also says that all is ready. */
void revisions_start(int mount_namespace);
