/* Looks values up in the tables that templates/trace_tables.c.j2 makes from the catalogue. */
#include "trace/decoding.h"
#include "trace_shapes.h"

#include "thread.h"

#include <fcntl.h>
#include <sched.h>

enum {
    FIRST_REAL_TIME_SIGNAL = 32
};

const char *name_of(const struct named *table, uint64_t value) {
    while (table->name[0] && table->value != value) {
        table++;
    }
    return table->name[0] ? table->name : NULL;
}

void add_choice(struct text *line, const struct named *choices, uint32_t value) {
    const char *name = name_of(choices, value);
    if (name) {
        text_add(line, name);
    } else {
        add_hex(line, value);
    }
}

/* A flag of several bits comes before its parts in the table. */
static void add_further_flags(struct text *line, const struct named *flags, uint32_t value,
                              const char *separator) {
    for (; flags->name[0]; flags++) {
        if (flags->value && (value & flags->value) == flags->value) {
            text_add(line, separator);
            text_add(line, flags->name);
            value &= ~flags->value;
            separator = "|";
        }
    }
    if (value) {
        text_add(line, separator);
        add_hex(line, value);
    }
}

void add_flags(struct text *line, const struct named *flags, uint32_t value) {
    if (value) {
        add_further_flags(line, flags, value, "");
    } else {
        add_choice(line, flags, 0);
    }
}

void add_choice_and_flags(struct text *line, const struct named *choices, uint32_t mask,
                          const struct named *flags, uint32_t value) {
    add_choice(line, choices, value & mask);
    add_further_flags(line, flags, value & ~mask, "|");
}

void add_error(struct text *line, long result) {
    static const struct named restarts[] = {
        NAMED(ERESTARTSYS), NAMED(ERESTARTNOINTR), NAMED(ERESTARTNOHAND), {0}};
    const char *restart = name_of(restarts, (uint64_t)-result);
    text_add(line, restart ? "? " : "-1 ");
    add_choice(line, restart ? restarts : error_names, (uint32_t)-result);
    const char *meaning = name_of(error_meanings, (uint64_t)-result);
    if (meaning) {
        text_add(line, " (");
        text_add(line, meaning);
        text_add(line, ")");
    }
}

void add_signal(struct text *line, int number) {
    const char *name = name_of(signal_choices, (uint32_t)number);
    if (name) {
        text_add(line, name);
    } else if (number >= FIRST_REAL_TIME_SIGNAL && number <= SIGNAL_COUNT) {
        text_add(line, "SIGRT_");
        add_decimal(line, number - FIRST_REAL_TIME_SIGNAL);
    } else {
        add_decimal(line, number);
    }
}

void add_file_mode(struct text *line, uint32_t mode) {
    if (mode & S_IFMT) {
        add_choice(line, file_type_choices, mode & S_IFMT);
        text_add(line, "|");
    }
    add_octal(line, mode & ~(uint32_t)S_IFMT);
}

/* The lowest byte is the signal that the child's end sends. */
void shape_clone_flags(struct text *line, struct argument argument) {
    uint32_t flags = (uint32_t)argument.value & ~(uint32_t)CSIGNAL;
    int signal = (int)(argument.value & CSIGNAL);
    if (flags || !signal) {
        add_flags(line, clone_flags, flags);
    }
    if (signal) {
        text_add(line, flags ? "|" : "");
        add_signal(line, signal);
    }
}
