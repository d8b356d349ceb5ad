/* Makes the missing sources of mounts that say `create: true`. */
#pragma once

/* It comes after the sources are pinned, and before the launcher becomes the host user. */
void new_sources_create(void);
