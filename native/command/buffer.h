/* Bytes that grow. The process is about to execute another program or end, so none are freed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A zeroed one is empty. */
struct buffer {
    char *bytes;
    size_t size;
    size_t capacity;
};

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);

/* With its NUL, which keeps it apart from what follows. */
void buffer_add_text(struct buffer *buffer, const char *text);

/* One record in the plan's framing. `fields` ends with NULL. */
void buffer_add_record(struct buffer *buffer, const char *const *fields);

/* Adds what is left of a file. It fails if that is more than `most` bytes. */
bool buffer_read(struct buffer *buffer, int fd, size_t most);

bool buffer_write(const struct buffer *buffer, int fd);
