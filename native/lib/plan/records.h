#pragma once

#include "lib/plan/framing.h"

enum {
    MAX_RECORD_TYPES = 96
};

struct record_counts {
    size_t total;
    size_t of_type[MAX_RECORD_TYPES];
};

void record_count(struct record_counts *counts, const char *name);

/* Makes `plan` an empty one, whose lists have room for those records. */
void records_prepare(struct plan *plan, const struct record_counts *counts);

/* Adds one record to a prepared plan. The first field is the record's name. */
void record_read(struct plan *plan, struct field *fields, size_t count);
