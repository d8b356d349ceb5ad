/* The types of file system that a sandbox can have, whatever the host's kernel knows. */
#pragma once

#include "text.h"

/* The text of /proc/filesystems. */
void file_systems_describe(struct text *text);
