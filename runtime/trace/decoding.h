/*
 * How a call becomes text. Its arguments' shapes come from `signatures` in the catalogue.
 * The tables hold no pointers, which every exec would have to relocate, traced or not.
 */
#pragma once

#include "guest_memory.h"
#include "ipc/boot.h"
#include "text.h"

enum {
    MAX_ARGUMENTS = 6,
    SHOWN_DATA_BYTES = 32,
};

struct traced_call {
    uint32_t number;
    uint64_t arguments[MAX_ARGUMENTS];
    long result;
    size_t shown; /* how many arguments an "unfinished" line has given */
    bool is_split;
};

/* One argument. Its neighbours may hold its size. */
struct argument {
    const struct traced_call *call;
    size_t index;
    uint64_t value;
};

typedef void shape(struct text *line, struct argument argument);

struct signature {
    char name[32];
    uint8_t result;                   /* This and the next are of enum shape_number. */
    uint8_t arguments[MAX_ARGUMENTS]; /* ends early with NO_SHAPE */
    uint8_t input_count;              /* those before the first that the call fills in */
};

extern const struct signature signatures[SYSCALL_LIMIT];

/* ---- numbers.c ---- */

void add_decimal(struct text *line, int64_t number);
void add_hex(struct text *line, uint64_t number);
void add_octal(struct text *line, uint64_t number);

/* ---- names.c. Each table ends with an empty name. ---- */

struct named {
    uint32_t value;
    char name[52];
};

#define NAMED(constant)                                                                            \
    { (uint32_t)(constant), #constant }

const char *name_of(const struct named *table, uint64_t value);
void add_choice(struct text *line, const struct named *choices, uint32_t value);
void add_flags(struct text *line, const struct named *flags, uint32_t value);

/* A choice among the bits of `mask`, and then flags. */
void add_choice_and_flags(struct text *line, const struct named *choices, uint32_t mask,
                          const struct named *flags, uint32_t value);

void add_error(struct text *line, long result);
void add_signal(struct text *line, int number);
void add_file_mode(struct text *line, uint32_t mode);

/* ---- strings.c: the only way that the program's own bytes reach a line ---- */

/* A name, in quotes, as printable ASCII and with each secret masked. */
void add_bytes(struct text *line, const char *bytes, size_t size);

/* A secret can be moved in pieces of any size, so where there is one this gives only the address.
 */
void add_data(struct text *line, guest_ptr address, size_t size);

/* For a secret that was passed as a number. */
void conceal_in_line(struct text *line);
