/*
 * Inputs that are a series of steps, each a length of one byte and that many bytes. Linking this
 * gives the fuzzer mutations that change, repeat, move and exchange whole steps. seeds/steps.py
 * writes the same format.
 */
#pragma once

#include "harness.h"

enum {
    MAX_STEPS = 48
};

struct steps {
    struct input rest;
    size_t taken;
};

bool steps_next(struct steps *steps, struct input *step);

/* One byte for a small number, a bit, a mask or a small negative one; more for any other. */
int64_t step_number(struct input *step);

/*
 * Writes the rest of the step and a NUL, and returns the length. A byte from 0x80 up stands for one
 * of the words, which end with NULL, except that 0xff quotes the next.
 */
size_t step_text(struct input *step, const char *const *words, char *text, size_t size);

/* A part of shared memory that a hostile guest writes to: `count` entries of `size` bytes. */
struct table {
    size_t offset;
    size_t size;
    size_t count;
    size_t stride;
};

struct scribble {
    char *bytes;
    size_t size;
};

/* Takes a table, an entry and an offset from the step, and writes its other bytes there. */
struct scribble step_scribble(struct input *step, const struct table *tables, size_t count);
