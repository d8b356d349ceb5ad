#include "command/order.h"

#include "lib/confine/fail.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add(struct buffer *line, const char *text) {
    buffer_add(line, text, strlen(text));
}

/* Bytes beyond ASCII become the surrogates that Python turns back into them. */
static void add_string(struct buffer *line, const char *text) {
    add(line, "\"");
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        char spelled[sizeof "\\udcff"] = {(char)*byte};
        if (*byte < ' ' || *byte > '~' || *byte == '"' || *byte == '\\') {
            (void)snprintf(spelled, sizeof spelled, "\\u%s%02x", *byte < 0x80 ? "00" : "dc", *byte);
        }
        add(line, spelled);
    }
    add(line, "\"");
}

static void add_member(struct buffer *line, const char *key, const char *value) {
    if (line->bytes[line->size - 1] != '{') {
        add(line, ",");
    }
    add_string(line, key);
    add(line, ":");
    add_string(line, value);
}

/* K=V, or K for the caller's value if it has one. */
static void add_variable(struct buffer *variables, const char *text) {
    char *name = must_copy(text);
    char *equals = strchr(name, '=');
    if (equals) {
        *equals = '\0';
    }
    const char *value = equals ? equals + 1 : getenv(name);
    if (value) {
        add_member(variables, name, value);
    }
}

static bool is_flag(const char *word, const char *name, const char *abbreviation) {
    return strcmp(word, name) == 0 || strcmp(word, abbreviation) == 0;
}

/* Returns what follows the flags, or NULL. */
static char **add_flags(char **words, struct buffer *line, struct buffer *variables) {
    for (; *words && **words == '-'; words += 2) {
        if (!words[1]) {
            return NULL;
        }
        if (is_flag(words[0], "--env", "-e")) {
            add_variable(variables, words[1]);
        } else if (is_flag(words[0], "--workdir", "-w")) {
            add_member(line, "workdir", words[1]);
        } else if (strcmp(words[0], "--timeout") == 0) {
            add_member(line, "timeout", words[1]);
        } else {
            return NULL;
        }
    }
    return words;
}

static bool owns_terminal(void) {
    return isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

const char *order_from_arguments(char **arguments, struct buffer *line) {
    struct buffer variables = {0};
    add(&variables, "{");
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO)) {
        add_variable(&variables, "TERM");
    }
    add(line, "{\"version\":1,\"command\":\"exec\"");
    char **words = add_flags(arguments, line, &variables);
    if (!words || !words[0] || !words[1]) {
        return NULL;
    }
    char **command = strcmp(words[1], "--") == 0 ? words + 2 : words + 1;
    add(line, owns_terminal() ? ",\"terminal\":true,\"environment\":" : ",\"environment\":");
    buffer_add(line, variables.bytes, variables.size);
    add(line, "},\"words\":[");
    for (char **word = command; *word; word++) {
        add(line, word > command ? "," : "");
        add_string(line, *word);
    }
    add(line, "]}\n");
    return *command && **command != '-' ? words[0] : NULL;
}
