/* Which addresses are mapped. The runtime keeps no list, so it asks the kernel. */
#pragma once

#include "host.h"

/* Whether every page is mapped. Both numbers are multiples of a page. */
bool range_is_mapped(uintptr_t address, size_t size);

typedef long range_visitor(uintptr_t address, size_t size, void *context);

/* Visits each run of mapped pages, but not the sandbox's shared memory. An error ends the visits.
 */
long ranges_visit_mapped(range_visitor *visit, void *context);
