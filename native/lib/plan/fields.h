/* The fields of a plan's records. A field that is not what it should be ends the launch. */
#pragma once

#include "lib/confine/fail.h"
#include "lib/plan/plan.h"

/* It points into the plan's bytes, where a NUL follows it. */
struct field {
    char *bytes;
    size_t size;
    const char *name; /* for messages */
};

/* Ends the launch, saying that the plan is damaged, unless `condition` holds. */
static inline void require(bool condition, const char *what) {
    if (!condition) {
        fail("compile the bundle again", "the plan is damaged: %s", what);
    }
}

/* policies/plan_records.yaml says which of these reads each type of field. */
char *text_in(struct field field, size_t most);
const char *path_in(struct field field);
const char *workload_in(struct field field);
uint64_t number_in(struct field field, uint64_t most);
int integer_in(struct field field);
struct address address_in(struct field field);

/* Returns the field's position among `names`. */
int choice_in(struct field field, const char *const *names, int count);
bool boolean_in(struct field field, const char *when_false, const char *when_true);
void check_letters(struct field field, const char *letters);

const uint8_t *bitmap_in(struct field field, size_t bits);
const uint8_t *cpus_in(struct field field);
uint64_t operations_in(struct field field, size_t bits);

/* These return copies, because a field is not aligned. */
const uint32_t *groups_in(struct field field);
const struct comparison *comparisons_in(struct field field);
struct sock_fprog filter_in(struct field field);
