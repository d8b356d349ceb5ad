#pragma once

#include "lib/plan/fields.h"

enum {
    MAX_FIELDS = 16, /* with the record's name */
};

/* Makes `plan` an empty one, each of whose lists has room for `count` items. */
void records_prepare(struct plan *plan, size_t count);

/* Adds one record to a prepared plan. The first field is the record's name. */
void record_read(struct plan *plan, struct field *fields, size_t count);
