#include "harness.h"

#include <errno.h>
#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <string.h>

enum {
    THREAD_STACK_SIZE = 256 * 1024 /* AddressSanitizer clears its shadow, so less is quicker. */
};

/* The product's standard error is closed, so this goes where the sanitisers write. */
static _Noreturn void give_up(const char *label, const char *text, const char *cause) {
    char line[512];
    (void)snprintf(line, sizeof line, "%s %s%s%s", label, text, *cause ? ": " : "", cause);
    __sanitizer_report_error_summary(line);
    __builtin_trap(); /* Unlike abort, it also ends the init of a PID namespace. */
}

void expect(bool holds, const char *property) {
    if (!holds) {
        give_up("BROKEN:", property, "");
    }
}

long need(long result, const char *action) {
    if (result < 0) {
        give_up("HARNESS: cannot", action, strerror(errno));
    }
    return result;
}

void start_thread(void *(*routine)(void *)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    errno = pthread_create(&(pthread_t){0}, &attributes, routine, NULL);
    need(errno ? -1 : 0, "start a thread");
}

struct input input_part(struct input *input, size_t size) {
    struct input part = {input->next, size < input->left ? size : input->left};
    input->next += part.left;
    input->left -= part.left;
    return part;
}

uint64_t input_number(struct input *input, size_t size) {
    struct input part = input_part(input, size);
    uint64_t number = 0;
    memcpy(&number, part.next, part.left);
    return number;
}

struct input input_text(struct input *input) {
    return input_part(input, input_number(input, 1));
}
