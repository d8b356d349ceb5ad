#include "steps.h"

#include "ipc/shared.h"

#include <stdlib.h>

enum {
    FIRST_BIT = 0x80,
    FIRST_MASK = 0xc0,
    FIRST_NEGATIVE = 0xe0,
    FIRST_LITERAL = 0xf0,
    FIRST_WORD = 0x80,
    QUOTE = 0xff,
    LONGEST_STEP = 255,
};

bool steps_next(struct steps *steps, struct input *step) {
    if (steps->rest.left == 0 || steps->taken++ == MAX_STEPS) {
        return false;
    }
    *step = input_text(&steps->rest);
    return true;
}

int64_t step_number(struct input *step) {
    uint64_t tag = input_number(step, 1);
    if (tag >= FIRST_LITERAL) {
        return (int64_t)input_number(step, tag % 8 + 1);
    }
    if (tag >= FIRST_NEGATIVE) {
        return FIRST_NEGATIVE - 1 - (int64_t)tag;
    }
    if (tag >= FIRST_MASK) {
        return INT64_MAX >> 2 * (tag - FIRST_MASK);
    }
    return (int64_t)(tag >= FIRST_BIT ? 1ULL << (tag - FIRST_BIT) : tag % 16);
}

size_t step_text(struct input *step, const char *const *words, char *text, size_t size) {
    size_t word_count = 0;
    while (words[word_count]) {
        word_count++;
    }
    size_t used = 0;
    while (step->left > 0) {
        uint64_t code = input_number(step, 1);
        bool is_word = code >= FIRST_WORD && code != QUOTE && word_count > 0;
        char byte = (char)(code == QUOTE ? input_number(step, 1) : code);
        const char *piece = is_word ? words[(code - FIRST_WORD) % word_count] : &byte;
        size_t length = is_word ? strlen(piece) : 1;
        if (length < size - used) {
            memcpy(text + used, piece, length);
            used += length;
        }
    }
    text[used] = '\0';
    return used;
}

struct scribble step_scribble(struct input *step, const struct table *tables, size_t count) {
    const struct table *table = &tables[input_number(step, 1) % count];
    size_t entry = (uint64_t)step_number(step) % table->count;
    size_t offset = (uint64_t)step_number(step) % table->size;
    struct input part = input_part(step, table->size - offset);
    char *bytes = (char *)shared + table->offset + entry * table->stride + offset;
    return (struct scribble){memcpy(bytes, part.next, part.left), part.left};
}

struct series {
    size_t count;
    struct input steps[MAX_STEPS];
};

static struct series split(const uint8_t *data, size_t size) {
    struct series series = {0};
    struct steps steps = {.rest = {data, size}};
    for (struct input step; steps_next(&steps, &step);) {
        series.steps[series.count++] = step;
    }
    return series;
}

static size_t join(const struct series *series, uint8_t *data, size_t most) {
    uint8_t joined[MAX_STEPS * (1 + LONGEST_STEP)];
    size_t size = 0;
    for (const struct input *step = series->steps;
         step < series->steps + series->count && step->left < most - size; step++) {
        joined[size++] = (uint8_t)step->left;
        memcpy(joined + size, step->next, step->left);
        size += step->left;
    }
    memcpy(data, joined, size);
    return size;
}

static size_t below(size_t limit, unsigned *seed) {
    return (size_t)rand_r(seed) % limit;
}

/* The first step stays first, since it chooses the plan. */
static void insert(struct series *series, size_t after, struct input step) {
    if (series->count < MAX_STEPS) {
        struct input *place = &series->steps[after + 1];
        memmove(place + 1, place, (series->count++ - after - 1) * sizeof step);
        *place = step;
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    struct series series = split(data, size);
    if (series.count == 0) {
        return LLVMFuzzerMutate(data, size, most);
    }
    size_t index = below(series.count, &seed);
    struct input *step = &series.steps[index];
    uint8_t changed[LONGEST_STEP];
    memcpy(changed, step->next, step->left);
    size_t choice = below(10, &seed);
    if (choice == 0 && index > 0) {
        memmove(step, step + 1, (--series.count - index) * sizeof *step);
    } else if (choice == 1) {
        insert(&series, below(series.count, &seed), *step);
    } else if (choice < 6 && step->left > 0) { /* Numbers come first, and keep their places. */
        changed[below(1 + below(step->left, &seed), &seed)] = (uint8_t)rand_r(&seed);
        step->next = changed;
    } else {
        *step = (struct input){changed, LLVMFuzzerMutate(changed, step->left, sizeof changed)};
    }
    return join(&series, data, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *data, size_t most, unsigned seed) {
    struct series series = split(first, first_size);
    struct series other = split(second, second_size);
    if (series.count > 0 && other.count > 0) {
        size_t after = below(series.count, &seed);
        size_t next = below(other.count, &seed);
        for (size_t left = 1 + below(4, &seed); left > 0 && next < other.count; left--) {
            insert(&series, after++, other.steps[next++]);
        }
    }
    return join(&series, data, most);
}
