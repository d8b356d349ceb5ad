/* The probe is an ordinary dynamic program that reaches the kernel through libc. It runs in a
 * directory beside the files that workspace.py writes. To add an operation, write a function that
 * does it once and checks the result, and list it in its file's table.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct operation {
    const char *name;
    void (*once)(uint64_t iteration);
    void (*set_up)(void);    /* Optional. */
    void (*tear_down)(void); /* Optional. */
};

/* Each ends with an entry that has no name. */
extern const struct operation file_operations[];
extern const struct operation folder_operations[];
extern const struct operation process_operations[];
extern const struct operation socket_operations[];
extern const struct operation neighbour_operations[];

/* Takes clients on the loopback and waits for each to close, until standard input ends. */
void accept_clients(const char *port);

/* What the command line gives the operation: a path, and how many descriptors, files or processes
 * it works among. */
extern const char *subject_path;
extern uint64_t crowd_size;

/* Ends the probe with a message unless the condition holds. */
void require(bool condition, const char *what);
void require_clean_exit(pid_t child);

/* Visits every number below `count` in a scattered order, if 7919 does not divide it. */
static inline uint64_t scatter(uint64_t iteration, uint64_t count) {
    return iteration * 7919 % count;
}
