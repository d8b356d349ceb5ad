/*
 * Programs that walk a tree look at a name and then open it, or open a directory's files in the
 * order of its listing. Once a process has done either in a fixed directory, one request opens what
 * it is expected to want next. A wrong guess costs only time.
 */
#pragma once

#include "files/paths.h"

/* Whether it has found the status, as for a stat of the path. */
bool open_ahead_status(const struct path *path, bool follows, struct file_status *status);
/* The held description, if this open was expected. */
struct description *open_ahead_take(const struct path *path, int flags);
void open_ahead_note_listing(const struct description *directory, const char *records, size_t size);
