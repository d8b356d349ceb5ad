/* Ending a trusted process when it cannot go on. Nothing starts or continues weaker than its plan.
 */
#pragma once

#include <stddef.h>

enum {
    EXIT_SANDBOX_FAILED = 125,
    EXIT_VIOLATION = 159,
};

/* Prints "liteshield: error: ..." and, unless `hint` is NULL, the hint. Then exits with 125.
 * If errno is EMFILE, the hint is to raise the limit on open files instead. */
_Noreturn void fail(const char *hint, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* If set, `fail` calls it between the message and the exit. */
extern void (*on_failure)(void);

/* Exits with 125 and no message, because another process has ended, whose end is the cause. */
_Noreturn void fail_after_peer(void);
extern void (*on_lost_peer)(void);

/* Returns `result`, or fails with "cannot <action>" and errno's text if it is negative. */
long must(long result, const char *action);

/* Zeroed memory that lives as long as the process. For set-up only: filters allow no heap growth.
 */
void *must_allocate(size_t count, size_t size);
char *must_copy(const char *text);

/* From now on those two take from this memory, and make no host call. */
void allocate_from(void *memory, size_t size);

/* Makes room for one more in an array of `count` elements, which may move. */
void *must_grow(void *array, size_t count, size_t size);

/* The length of the printable UTF-8 character at `text`, or 0. C1 controls are not printable. */
size_t printable_length(const unsigned char *text);

/* For a terminal in raw mode, it has to include the carriage return. */
extern const char *message_line_end;

/* If set, it takes each finished message in place of standard error. */
extern void (*message_route)(const char *text, size_t size);

/* Prints "liteshield: <label>: <message>" and the hint in one write, both escaped. */
void print_message(const char *label, const char *message, const char *hint);

/* The same for a message that is finished already. */
void print_text(const char *text, size_t size);
