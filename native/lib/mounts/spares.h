/* In the root of fs, under a manager: the empty entries with which a live update masks a path. */
#pragma once

#define SPARE_DIRECTORY "spare-directory"
#define SPARE_FILE "spare-file"
