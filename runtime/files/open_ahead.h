/*
 * Programs that walk a tree look at a name and then open it. Once a process has done so in a fixed
 * directory, its next look opens the file too, and the open that follows needs no request.
 */
#pragma once

#include "files/paths.h"

/* Notes that the process looks at the path. Returns whether to do so with open_ahead. */
bool open_ahead_pays(const struct path *path);
long open_ahead(const struct path *path, bool follows, struct file_status *status);
/* The held description, if this open is the expected one. */
struct description *open_ahead_take(const struct path *path, int flags);
