/*
 * The fs service's part of a live update. A thread waits for the manager, and holds every request
 * back from the moment that it judges an update until the update is committed or given up.
 */
#pragma once

/* For set-up. Passes the manager what a joined sandbox needs, which also says that all is ready. */
void revisions_start(int mount_namespace);

/* The main thread and the plugins' bracket each request with these. */
void revisions_hold(void);
void revisions_release(void);

/* For set-up. Until a second thread may use the tree or the handles, those two do nothing. */
void revisions_expect_threads(void);
