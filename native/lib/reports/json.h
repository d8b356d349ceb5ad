/*
 * Builds a piece of JSON in one buffer, for the events file and the report. A piece holds at most
 * two strings as long as a path, and short ones besides.
 */
#pragma once

#include <stdbool.h>

/* For punctuation, keys and numbers. */
void json_add(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Bytes that are not UTF-8 become lone surrogates, which is how Python spells such file names. */
void json_add_string(const char *text);

/* Adds a comma, the key and the string. */
void json_add_member(const char *key, const char *text);

/* Writes the piece in one call, and starts the next. */
bool json_write(int fd);
