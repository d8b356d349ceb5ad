/* The shapes of plain numbers. */
#include "trace/decoding.h"
#include "trace_shapes.h"

#include <fcntl.h>

void add_decimal(struct text *line, int64_t number) {
    text_add(line, number < 0 ? "-" : "");
    text_add_number(line, number < 0 ? -(uint64_t)number : (uint64_t)number, 10);
}

void add_hex(struct text *line, uint64_t number) {
    text_add(line, number ? "0x" : "");
    text_add_number(line, number, 16);
}

void add_octal(struct text *line, uint64_t number) {
    text_add(line, number < 010 ? "00" : "0");
    text_add_number(line, number, 8);
}

void shape_int(struct text *line, struct argument argument) {
    add_decimal(line, (int32_t)argument.value);
}

void shape_long(struct text *line, struct argument argument) {
    add_decimal(line, (int64_t)argument.value);
}

void shape_size(struct text *line, struct argument argument) {
    text_add_number(line, argument.value, 10);
}

void shape_hex(struct text *line, struct argument argument) {
    add_hex(line, argument.value);
}

void shape_bits(struct text *line, struct argument argument) {
    add_hex(line, (uint32_t)argument.value);
}

void shape_pointer(struct text *line, struct argument argument) {
    if (argument.value) {
        add_hex(line, argument.value);
    } else {
        text_add(line, "NULL");
    }
}

void shape_directory(struct text *line, struct argument argument) {
    if ((int32_t)argument.value == AT_FDCWD) {
        text_add(line, "AT_FDCWD");
    } else {
        shape_int(line, argument);
    }
}

void shape_mode(struct text *line, struct argument argument) {
    add_file_mode(line, (uint16_t)argument.value);
}

/* It follows the flags of an open, and counts only if they make a file. */
void shape_new_mode(struct text *line, struct argument argument) {
    uint64_t flags = argument.call->arguments[argument.index - 1];
    if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) {
        shape_mode(line, argument);
    }
}

void shape_signal(struct text *line, struct argument argument) {
    add_signal(line, (int)argument.value);
}
