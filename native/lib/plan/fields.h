/* The fields of a plan's records. A field that is not what it should be ends the launch. */
#pragma once

#include "lib/confine/fail.h"
#include "lib/plan/plan.h"

/* It points into the plan's bytes, where a NUL follows it. */
struct field {
    char *bytes;
    size_t size;
};

/* Ends the launch, saying that the plan is damaged, unless `condition` holds. */
static inline void require(bool condition, const char *what) {
    if (!condition) {
        fail("compile the bundle again", "the plan is damaged: %s", what);
    }
}

uint64_t number_in(struct field field, uint64_t most);
/* Returns the field's position among `names`. */
int choice_in(struct field field, const char *const *names, int count);
const char *path_in(struct field field);
struct address address_in(struct field field);
uint16_t port_in(struct field field);
enum protocol protocol_in(struct field field);
