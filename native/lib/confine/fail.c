#include "lib/confine/fail.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MESSAGE_SIZE = 4096
};

void (*on_failure)(void);
void (*on_lost_peer)(void);
void (*message_route)(const char *text, size_t size);
const char *message_line_end = "\n";

static struct {
    char *next;
    size_t left;
} workspace;

size_t printable_length(const unsigned char *text) {
    if (text[0] < 0x80) {
        return text[0] >= ' ' && text[0] != 0x7f ? 1 : 0;
    }
    if (text[0] < 0xc2 || text[0] > 0xf4 || (text[0] == 0xc2 && text[1] < 0xa0)) {
        return 0;
    }
    size_t length = 2;
    if (text[0] >= 0xf0) {
        length = 4;
    } else if (text[0] >= 0xe0) {
        length = 3;
    }
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
    }
    return length;
}

/* Copies text for a terminal, with control characters and broken UTF-8 as \xNN. */
static void escape_text(char *escaped, size_t size, const char *text) {
    size_t used = 0;
    while (*text && used + sizeof "\\xNN" <= size) {
        size_t length = printable_length((const unsigned char *)text);
        if (length) {
            memcpy(escaped + used, text, length);
            used += length;
            text += length;
        } else {
            used +=
                (size_t)snprintf(escaped + used, size - used, "\\x%02x", (unsigned char)*text++);
        }
    }
    escaped[used] = '\0';
}

void print_text(const char *text, size_t size) {
    if (message_route) {
        message_route(text, size);
    } else if (write(STDERR_FILENO, text, size) < 0) {
        return; /* There is nowhere left to say so. */
    }
}

void print_message(const char *label, const char *message, const char *hint) {
    char safe_message[MESSAGE_SIZE];
    char safe_hint[MESSAGE_SIZE];
    char output[3 * MESSAGE_SIZE];
    escape_text(safe_message, sizeof safe_message, message);
    escape_text(safe_hint, sizeof safe_hint, hint ? hint : "");
    int length = snprintf(output, sizeof output, "liteshield: %s: %s%s%s%s%s", label, safe_message,
                          *safe_hint ? message_line_end : "", *safe_hint ? "  hint: " : "",
                          safe_hint, message_line_end);
    print_text(output, (size_t)length);
}

void fail(const char *hint, const char *format, ...) {
    int error = errno;
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* Almost any step can run out of descriptors, and its own hint would then mislead. */
    if (error == EMFILE) {
        hint = "raise the hard limit on open files, as with `ulimit -n` or LimitNOFILE= in a unit";
    }
    print_message("error", message, hint);
    if (on_failure) {
        on_failure();
    }
    _exit(EXIT_SANDBOX_FAILED);
}

void fail_after_peer(void) {
    if (on_lost_peer) {
        on_lost_peer();
    }
    _exit(EXIT_SANDBOX_FAILED);
}

long must(long result, const char *action) {
    if (result < 0) {
        const char *hint = errno == EAGAIN
                               ? "raise the limit on processes, such as a container's --pids-limit "
                                 "or `ulimit -u`: it counts LiteShield's own too, up to about 17"
                               : "run `liteshield doctor` to check this host";
        fail(hint, "cannot %s: %s", action, strerror(errno));
    }
    return result;
}

void allocate_from(void *memory, size_t size) {
    workspace.next = memory;
    workspace.left = size & ~(sizeof(max_align_t) - 1);
}

static void *take_from_workspace(size_t count, size_t size) {
    if (count > workspace.left / size) {
        return NULL;
    }
    size_t taken = (count * size + sizeof(max_align_t) - 1) & ~(sizeof(max_align_t) - 1);
    void *memory = memset(workspace.next, 0, taken);
    workspace.next += taken;
    workspace.left -= taken;
    return memory;
}

void *must_allocate(size_t count, size_t size) {
    size_t room = count ? count : 1;
    void *memory = workspace.next ? take_from_workspace(room, size) : calloc(room, size);
    if (!memory) {
        fail(NULL, "out of memory");
    }
    return memory;
}

void *must_grow(void *array, size_t count, size_t size) {
    bool is_full = (count & (count - 1)) == 0; /* Capacities are powers of two. */
    size_t capacity = count ? 2 * count : 1;
    void *grown = is_full ? reallocarray(array, capacity, size) : array;
    if (!grown) {
        fail(NULL, "out of memory");
    }
    return grown;
}

char *must_copy(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(must_allocate(size, 1), text, size);
}
