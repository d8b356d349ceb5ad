#pragma once

#include "lib/plan/fields.h"

/* Adds one record to `plan`, whose arrays have room for it. The first field is the record's name.
 */
void record_read(struct plan *plan, const struct field *fields, size_t count);
