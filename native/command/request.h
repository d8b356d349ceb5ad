/* The arguments of `run`, as far as a cached plan needs them. */
#pragma once

#include "command/buffer.h"

struct run_request {
    /* The flags, without what is filled in at each start. Requests of one shape share an entry. */
    struct buffer shape;
    char **command;
    char **variables; /* each as NAME=VALUE */
    size_t variable_count;
    const char *events;
};

/* `arguments` follow `run`. Any spelling but the plain ones fails, and is left to Python. */
bool request_parse(char **arguments, struct run_request *request);

/* NAME=VALUE for the last -e that gives `name` a value, or NULL. */
const char *request_variable(const struct run_request *request, const char *name);
