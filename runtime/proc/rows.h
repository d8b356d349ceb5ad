/*
 * Files of /proc that are a heading and a line for each of many things. The open file remembers
 * which line it has come to, so a thing that comes or goes between two reads shifts no other's
 * line.
 */
#pragma once

#include "files/transfer.h"
#include "text.h"

enum {
    HEADING_ROW = 0,
    NO_ROW = INT32_MAX,
};

struct rows {
    /* Called with the tables' lock. The line stays empty if the row has nothing for this file. */
    void (*write)(struct text *line, enum device file, uint32_t row);
    uint32_t (*after)(enum device file, uint32_t row);
};

long rows_read(const struct rows *rows, struct description *file, struct transfer *transfer,
               int64_t offset);

/* A number in decimal, with spaces before it to fill the width, and what follows it. */
void rows_add_number(struct text *line, int64_t number, size_t width, const char *after);
