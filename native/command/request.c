#include "command/request.h"

#include "lib/confine/fail.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Not --host-user: only the host's name services know whether the user is still the same. */
static const struct {
    const char *name;
    const char *abbreviation;
} flags_with_value[] = {
    {"--policy", "-p"}, {"--volume", "-v"}, {"--env", "-e"},  {"--workdir", "-w"},
    {"--engine", ""},   {"--publish", ""},  {"--allow", ""},  {"--ceiling", ""},
    {"--timeout", ""},  {"--report", ""},   {"--events", ""}, {"--hide", ""},
    {"--memory", ""},   {"--cpus", ""},     {"--pids", ""},   {"--user", ""},
};

static const char *const switches[] = {"--audit", "--trace", "--quiet", "-q"};

/* What follows `name` and "=" in `text`, or NULL if it starts otherwise. */
static const char *value_after(const char *name, const char *text) {
    size_t length = strlen(name);
    return strncmp(text, name, length) == 0 && text[length] == '=' ? text + length + 1 : NULL;
}

static void add_variable(struct run_request *request, const char *text) {
    char *name = must_copy(text);
    *strchrnul(name, '=') = '\0';
    const char *stated = value_after(name, text);
    const char *value = stated ? stated : getenv(name);
    buffer_add_text(&request->shape, name);
    buffer_add_text(&request->shape, value ? "set" : "unset");
    if (value) {
        request->variables = must_grow(request->variables, request->variable_count, sizeof(char *));
        must(asprintf(&request->variables[request->variable_count++], "%s=%s", name, value),
             "copy a variable");
    }
}

static bool add_flag(struct run_request *request, const char *name, const char *value) {
    if (!value || value[0] == '\0' || value[0] == '-') {
        return false;
    }
    buffer_add_text(&request->shape, name);
    if (strcmp(name, "--env") == 0) {
        add_variable(request, value);
    } else if (strcmp(name, "--events") == 0) {
        request->events = value;
    } else {
        buffer_add_text(&request->shape, value);
    }
    return true;
}

/* Returns how many of `words` it has taken, or 0. */
static int take_flag(struct run_request *request, char **words) {
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++) {
        if (strcmp(words[0], switches[i]) == 0) {
            buffer_add_text(&request->shape, words[0]);
            return 1;
        }
    }
    for (size_t i = 0; i < sizeof flags_with_value / sizeof *flags_with_value; i++) {
        const char *name = flags_with_value[i].name;
        if (strcmp(words[0], name) == 0 ||
            strcmp(words[0], flags_with_value[i].abbreviation) == 0) {
            return add_flag(request, name, words[1]) ? 2 : 0;
        }
        if (add_flag(request, name, value_after(name, words[0]))) {
            return 1;
        }
    }
    return 0;
}

bool request_parse(char **arguments, struct run_request *request) {
    *request = (struct run_request){0};
    while (*arguments && **arguments == '-') {
        if (strcmp(*arguments, "--") == 0) {
            arguments++;
            break;
        }
        int taken = take_flag(request, arguments);
        if (taken == 0) {
            return false;
        }
        arguments += taken;
    }
    request->command = arguments;
    buffer_add_text(&request->shape, *arguments ? "a command" : "no command");
    return true;
}

const char *request_variable(const struct run_request *request, const char *name) {
    for (size_t i = request->variable_count; i-- > 0;) {
        if (value_after(name, request->variables[i])) {
            return request->variables[i];
        }
    }
    return NULL;
}
