#include "lib/reports/json.h"

#include "lib/confine/fail.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_ESCAPE = sizeof "\\udcff",
    LONGEST_STRING = LONGEST_ESCAPE * PATH_MAX,
};

static char piece[4 * LONGEST_STRING];
static char *next = piece;

void json_add(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    next += vsprintf(next, format, arguments);
    va_end(arguments);
}

void json_add_string(const char *text) {
    const char *limit = next + LONGEST_STRING;
    *next++ = '"';
    for (const unsigned char *byte = (const unsigned char *)text; *byte && next < limit;) {
        size_t length = *byte == '"' || *byte == '\\' ? 0 : printable_length(byte);
        if (length) {
            next = mempcpy(next, byte, length);
            byte += length;
        } else {
            json_add(*byte < 0x80 ? "\\u00%02x" : "\\udc%02x", *byte);
            byte++;
        }
    }
    *next++ = '"';
}

void json_add_member(const char *key, const char *text) {
    json_add(", \"%s\": ", key);
    json_add_string(text);
}

bool json_write(int fd) {
    ssize_t size = next - piece;
    next = piece;
    return write(fd, piece, (size_t)size) == size;
}
