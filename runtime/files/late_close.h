/*
 * Closing a file only marks its handle, and fs closes it before the next request. For a file that
 * was written, the outside could notice: through inotify, or because it cannot be executed yet. So
 * fs is also asked before the sandbox says anything to the outside, and by the housekeeper within
 * moments.
 */
#pragma once

#include "files/descriptions.h"

/* With the tables' lock. */
void late_close_mark(const struct description *description);
/* Returns once fs has closed every written file that has been marked. */
void late_close_finish(void);
/* For the housekeeper. Returns the monotonic time at which to call it again. */
int64_t late_close_keep_up(void);
