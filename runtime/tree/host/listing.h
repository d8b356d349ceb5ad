/* Lists the directories that fs serves. The first records may have come with the open. */
#pragma once

#include "files/descriptions.h"

/* How many bytes of records an open of a directory should ask for. */
size_t host_listing_to_bring(void);

/* After the reply of an open that has asked for `wanted`. */
void host_listing_note_open(const struct description *directory, size_t wanted);

struct listed {
    char *records; /* in the request buffer */
    bool is_all;   /* None follow them. */
};

/* Gives the size of the records at `position`. */
long host_list(const struct description *directory, size_t size, int64_t position,
               struct listed *listed);
