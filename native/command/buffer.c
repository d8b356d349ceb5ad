#include "command/buffer.h"

#include "lib/confine/fail.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 * 1024
};

static char *make_room(struct buffer *buffer, size_t size) {
    if (size >= buffer->capacity - buffer->size) {
        buffer->capacity = 2 * (buffer->size + size + 1);
        buffer->bytes = realloc(buffer->bytes, buffer->capacity);
        if (!buffer->bytes) {
            fail(NULL, "out of memory");
        }
    }
    return buffer->bytes + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size) {
    if (size > 0) {
        memcpy(make_room(buffer, size), bytes, size);
        buffer->size += size;
    }
}

void buffer_add_text(struct buffer *buffer, const char *text) {
    buffer_add(buffer, text, strlen(text) + 1);
}

static void add_number(struct buffer *buffer, size_t number) {
    buffer_add(buffer, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

void buffer_add_record(struct buffer *buffer, const char *const *fields) {
    size_t count = 0;
    while (fields[count]) {
        count++;
    }
    add_number(buffer, count);
    for (size_t i = 0; i < count; i++) {
        add_number(buffer, strlen(fields[i]));
        buffer_add_text(buffer, fields[i]);
    }
}

bool buffer_read(struct buffer *buffer, int fd, size_t most) {
    for (size_t start = buffer->size; buffer->size - start <= most;) {
        ssize_t size = read(fd, make_room(buffer, READ_SIZE), READ_SIZE);
        if (size <= 0) {
            return size == 0;
        }
        buffer->size += (size_t)size;
    }
    return false;
}

bool buffer_write(const struct buffer *buffer, int fd) {
    for (size_t done = 0; done < buffer->size;) {
        ssize_t size = write(fd, buffer->bytes + done, buffer->size - done);
        if (size < 0) {
            return false;
        }
        done += (size_t)size;
    }
    return true;
}
