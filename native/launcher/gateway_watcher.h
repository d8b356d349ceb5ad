/*
 * Reads what the gateway says on its standard output, as liteshield/gateway/launcher_pipe.py writes
 * it. The gateway parses hostile input, so nothing here relies on it.
 *
 *   file SIZE       followed by that many bytes. Its last file says that the gateway serves.
 *   denied TEXT     a report, like `audited`, `unclear` and `failed`. The gateway waits for a byte
 * in return before it answers the workload, so no report is lost at the end. anything else   a
 * message of the gateway's launcher, which is passed on
 *
 * The launcher reads the files. The rest is for the watcher, a child of the outer init that ends
 * the sandbox if the gateway ends.
 */
#pragma once

#include <stddef.h>

struct gateway_file {
    char *bytes;
    size_t size;
};

void gateway_watcher_setup(int from_gateway, int to_gateway);

/* Fails the sandbox if the gateway ends or stays silent. */
struct gateway_file gateway_watcher_take_file(void);

/* For the outer init. It does nothing without a gateway. */
void gateway_watcher_start(void);
