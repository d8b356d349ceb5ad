#include "proc/rows.h"

#include "proc/texts.h"

enum {
    LINE_SIZE = 256
};

union bookmark {
    uint64_t word;
    struct {
        uint32_t row;
        uint32_t offset; /* at which its line starts */
    };
};

void rows_add_number(struct text *line, int64_t number, size_t width, const char *after) {
    char bytes[sizeof "-9223372036854775808"];
    struct text digits = text_in(bytes, sizeof bytes);
    proc_add_number(&digits, number, "");
    for (; width > digits.length; width--) {
        text_add(line, " ");
    }
    text_add(line, bytes);
    text_add(line, after);
}

long rows_read(const struct rows *rows, struct description *file, struct transfer *transfer,
               int64_t offset) {
    union bookmark mark = {.word = open_file_of(file)->bookmark};
    mark.word = offset < mark.offset ? 0 : mark.word;
    long result = 0;
    while (mark.row != NO_ROW && transfer->left > 0) {
        char bytes[LINE_SIZE];
        struct text line = text_in(bytes, sizeof bytes);
        tables_lock();
        rows->write(&line, file->device, mark.row);
        tables_unlock();
        size_t start = smaller((size_t)offset + transfer->done - mark.offset, line.length);
        size_t size = smaller(line.length - start, transfer->left);
        if (size < line.length - start && transfer->done > 0) {
            break; /* Its subject might be gone before the rest is read. */
        }
        result = transfer_store(transfer, bytes + start, size);
        if (result < 0 || start + size < line.length) {
            break;
        }
        mark.row = rows->after(file->device, mark.row);
        mark.offset += (uint32_t)line.length;
    }
    open_file_of(file)->bookmark = mark.word;
    return transfer_result(transfer, result);
}
