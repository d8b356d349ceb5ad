/* Cuts bytes into records, as docs/internals/plan.md describes them. Damage ends the launch. */
#pragma once

#include "lib/plan/fields.h"

enum {
    MAX_FIELDS = 16 /* with the record's name */
};

struct record_reader {
    char *next;
    size_t left;
};

char *take_bytes(struct record_reader *reader, size_t size);

/* Returns the number of its fields, which point into the reader's bytes. */
size_t take_record(struct record_reader *reader, struct field fields[MAX_FIELDS]);
