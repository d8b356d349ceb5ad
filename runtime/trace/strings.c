/*
 * The program's text and data. None of it can act on a terminal, and no secret is shown.
 *
 * To mask secrets the runtime is given their values, so during a trace those are in the memory that
 * the services share.
 */
#include "trace/decoding.h"
#include "trace_shapes.h"

#include "host.h"
#include "ipc/shared.h"

#include <linux/limits.h>

enum {
    SHOWN_PATH_BYTES = 1024,
    SHOWN_WORD_BYTES = 128,
    SHOWN_WORDS = 32,
    MOST_COUNTED_VARIABLES = 1 << 16,
    SHORTEST_NUMBER_CONCEALED = 4, /* Anything shorter is part of most lines by chance. */
};

static const char mask[] = "***";

/* Takes the secret at `*cursor`, which starts at 0. Returns NULL after the last. */
static const char *next_secret(size_t *cursor, size_t *size) {
    const struct boot_trace *trace = &shared->boot.trace;
    uint16_t length;
    if (*cursor + sizeof length > smaller(trace->secrets_size, sizeof trace->secrets)) {
        return NULL;
    }
    memcpy(&length, trace->secrets + *cursor, sizeof length);
    const char *secret = trace->secrets + *cursor + sizeof length;
    *cursor += sizeof length + length;
    *size = length;
    return *cursor <= sizeof trace->secrets ? secret : NULL;
}

/* The length of the longest secret that the bytes start with, or 0. */
static size_t secret_at(const char *bytes, size_t size) {
    size_t longest = 0;
    size_t length;
    const char *secret;
    for (size_t cursor = 0; (secret = next_secret(&cursor, &length));) {
        if (length > longest && length <= size && memcmp(bytes, secret, length) == 0) {
            longest = length;
        }
    }
    return longest;
}

static void add_escaped(struct text *line, unsigned char byte) {
    static const char spellings[][3] = {
        ['\t'] = "\\t", ['\n'] = "\\n", ['\r'] = "\\r", ['"'] = "\\\"", ['\\'] = "\\\\"};
    if (byte <= '\\' && spellings[byte][0]) {
        text_add(line, spellings[byte]);
    } else if (byte >= ' ' && byte <= '~') {
        text_add_bytes(line, (const char *)&byte, 1);
    } else {
        text_add(line, byte < 0x10 ? "\\x0" : "\\x");
        text_add_number(line, byte, 16);
    }
}

static void add_quoted(struct text *line, const char *bytes, size_t size, size_t most,
                       bool has_more) {
    text_add(line, "\"");
    size_t masked_end = 0;
    for (size_t i = 0; i < size && i < most; i++) {
        size_t length = secret_at(bytes + i, size - i);
        if (i >= masked_end && length) {
            text_add(line, mask);
        } else if (i >= masked_end) {
            add_escaped(line, (unsigned char)bytes[i]);
        }
        masked_end = i + length > masked_end ? i + length : masked_end;
    }
    text_add(line, has_more || size > most ? "\"..." : "\"");
}

void add_bytes(struct text *line, const char *bytes, size_t size) {
    add_quoted(line, bytes, size, SHOWN_PATH_BYTES, false);
}

/* It reads far enough to recognise a secret that begins in the part that is shown. */
static void add_string(struct text *line, guest_ptr address, size_t most) {
    char bytes[SHOWN_PATH_BYTES + TRACED_SECRET_SIZE];
    long length = guarded_copy_text(bytes, address, most + TRACED_SECRET_SIZE);
    if (length < 0) {
        shape_pointer(line, (struct argument){.value = address});
    } else {
        add_quoted(line, bytes, (size_t)length, most, false);
    }
}

void add_data(struct text *line, guest_ptr address, size_t size) {
    char bytes[SHOWN_DATA_BYTES];
    size_t shown = smaller(size, sizeof bytes);
    if (shared->boot.trace.has_secrets || !address || copy_in(bytes, address, shown) < 0) {
        shape_pointer(line, (struct argument){.value = address});
    } else {
        add_quoted(line, bytes, shown, shown, size > shown);
    }
}

void conceal_in_line(struct text *line) {
    size_t kept = 0;
    for (size_t i = 0; i < line->length;) {
        size_t length = secret_at(line->bytes + i, line->length - i);
        if (length >= SHORTEST_NUMBER_CONCEALED) {
            memcpy(line->bytes + kept, mask, strlen(mask));
            kept += strlen(mask);
            i += length;
        } else {
            line->bytes[kept++] = line->bytes[i++];
        }
    }
    line->length = kept;
}

void shape_path(struct text *line, struct argument argument) {
    add_string(line, argument.value, SHOWN_PATH_BYTES);
}

/* The result is its length, with or without a NUL. One that fills the buffer may be cut. */
void shape_out_path(struct text *line, struct argument argument) {
    char bytes[PATH_MAX];
    size_t size = smaller((size_t)argument.call->result, sizeof bytes);
    bool may_cut_a_secret =
        shared->boot.trace.has_secrets && size == argument.call->arguments[argument.index + 1];
    if (argument.call->result <= 0 || may_cut_a_secret ||
        copy_in(bytes, argument.value, size) < 0) {
        shape_pointer(line, argument);
    } else {
        add_bytes(line, bytes, size - (bytes[size - 1] == '\0'));
    }
}

/* Its size follows it. */
void shape_data(struct text *line, struct argument argument) {
    add_data(line, argument.value, argument.call->arguments[argument.index + 1]);
}

void shape_out_data(struct text *line, struct argument argument) {
    if (argument.call->result < 0) {
        shape_pointer(line, argument);
    } else {
        size_t room = argument.call->arguments[argument.index + 1];
        add_data(line, argument.value, smaller((size_t)argument.call->result, room));
    }
}

static guest_ptr word_at(guest_ptr list, size_t index) {
    guest_ptr word;
    return copy_in(&word, list + index * sizeof word, sizeof word) < 0 ? 0 : word;
}

void shape_words(struct text *line, struct argument argument) {
    text_add(line, "[");
    for (size_t i = 0; word_at(argument.value, i); i++) {
        text_add(line, i ? ", " : "");
        if (i == SHOWN_WORDS) {
            text_add(line, "...");
            break;
        }
        add_string(line, word_at(argument.value, i), SHOWN_WORD_BYTES);
    }
    text_add(line, "]");
}

void shape_variables(struct text *line, struct argument argument) {
    size_t count = 0;
    while (count < MOST_COUNTED_VARIABLES && word_at(argument.value, count)) {
        count++;
    }
    shape_pointer(line, argument);
    text_add(line, " /* ");
    add_decimal(line, (int64_t)count);
    text_add(line, " vars */");
}
