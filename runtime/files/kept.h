/*
 * Programs and libraries that the sandbox keeps open, so that starting one again asks nothing of
 * fs.
 *
 * A file with a cached name qualifies once it has been mapped, or opened often, as a server does
 * with its pages. The tables then hold a description of it for good. Later descriptions borrow that
 * one's handle. A process that is handed the host's descriptor never closes it, so its children,
 * and the programs that they execute, inherit it.
 */
#pragma once

#include "files/descriptions.h"

/* Keeps the file if it qualifies and there is room. */
void kept_consider(struct description *description);
void kept_note_open(struct description *description, struct cached_name *name);
/* A held description of a kept file, or NULL. */
struct description *kept_open(const struct cached_name *name, uint32_t flags);
/* The host's descriptor of the description's kept file, fetched if need be, or 0. */
int kept_descriptor(const struct description *description);
/* Gives the description a handle of its own, for what belongs to one open file, such as a lock. */
long kept_stop_borrowing(struct description *description);
