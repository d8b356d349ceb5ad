/*
 * Files that the sandbox keeps open, so that opening one again asks nothing of fs: programs,
 * libraries, and what is opened often, as a server does with its pages.
 *
 * A slot holds a description of the file, whose handle later descriptions borrow. A process that is
 * handed the host's descriptor leaves it open, so its children, and the programs that they execute,
 * inherit it. A slot that nobody borrows from may go to another file.
 */
#pragma once

#include "files/descriptions.h"

/* Keeps the file if it qualifies and there is room. Its open_file has the key. */
void kept_consider(struct description *description);

/*
 * A held description of the file that was kept under this key, or NULL. `status` is what the key's
 * name stands for now.
 */
struct description *kept_open(uint64_t key, const struct file_status *status, int flags);

/* The host's descriptor of the description's kept file, fetched if need be, or 0. */
int kept_descriptor(const struct description *description);

/* Fetches the descriptor of whichever file the slot has now. */
void kept_prefetch(uint32_t slot);

/* Gives the description a handle of its own, for what belongs to one open file, such as a lock. */
long kept_stop_borrowing(struct description *description);
