/* The tables of sockets in /proc/net. fs opens them, but only the runtime knows the sockets. */
#pragma once

#include "proc/rows.h"

extern const struct rows socket_rows;
