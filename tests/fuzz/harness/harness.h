/* What every fuzz target uses: libFuzzer's interface, a reader for its input, and isolation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *data, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Makes a finding of a property that does not hold. */
void expect(bool holds, const char *property);

/* Returns `result`, or ends the run if a step of the harness itself has failed. */
long need(long result, const char *action);

/* The thread is never joined. */
void start_thread(void *(*routine)(void *));

struct input {
    const uint8_t *next;
    size_t left;
};

/* A little-endian number of `size` bytes. What the input lacks is zero. */
uint64_t input_number(struct input *input, size_t size);

/* The next `size` bytes, or all that are left. */
struct input input_part(struct input *input, size_t size);

/* A length of one byte, and that many bytes. */
struct input input_text(struct input *input);
