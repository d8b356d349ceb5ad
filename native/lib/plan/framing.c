#include "lib/plan/framing.h"

#include <string.h>

char *take_bytes(struct record_reader *reader, size_t size) {
    require(size <= reader->left, "it ends in the middle of a record");
    char *bytes = reader->next;
    reader->next += size;
    reader->left -= size;
    return bytes;
}

static size_t take_number(struct record_reader *reader) {
    uint32_t number;
    memcpy(&number, take_bytes(reader, sizeof number), sizeof number);
    return number;
}

size_t take_record(struct record_reader *reader, struct field fields[MAX_FIELDS]) {
    size_t count = take_number(reader);
    require(count >= 1 && count <= MAX_FIELDS, "a record has a wrong number of fields");
    for (size_t i = 0; i < count; i++) {
        fields[i].size = take_number(reader);
        fields[i].bytes = take_bytes(reader, fields[i].size + 1);
        require(fields[i].bytes[fields[i].size] == '\0', "a field does not end with NUL");
    }
    return count;
}
