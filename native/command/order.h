/* The arguments of `liteshield exec`, as the request that a named sandbox's manager takes. */
#pragma once

#include "command/buffer.h"

/* Adds the line of JSON, and returns the sandbox's name. NULL for anything unusual. */
const char *order_from_arguments(char **arguments, struct buffer *line);
