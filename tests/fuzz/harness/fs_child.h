/*
 * Runs fs afresh for one input, with a volume or a plugin at /work. Such a mount has a beginning
 * and an end that matter, so no service can last from input to input as in the fs target.
 *
 * To be quick, one child process holds both the service and its guest, and mounts nothing. The
 * linker redirects the start of fs's spare threads, which one guest has no use for, to start the
 * guest.
 */
#pragma once

#include "requests.h"

#include "lib/service/service.h"

/* The low bits of an input's first byte. The others are the target's. */
enum {
    CHOICE_IS_READ_ONLY = 1,
    CHOICE_IS_ORDINARY_USER = 2,
    CHOICE_HAS_USERS = 4,
    CHOICE_BITS = 3,
};

struct stored_mount {
    struct plan_mount spec; /* Its path and whether it is writable are filled in. */
    struct guest guest;
    void (*start_threads)(void); /* may be NULL */
    void (*check_message)(const char *text, size_t size);
};

/* The first byte of the first step. */
uint8_t fs_child_choice(const uint8_t *data, size_t size);

/* Plays the input, ends the sandbox, and returns the service's exit status. */
int fs_child_play(const struct stored_mount *mount, const uint8_t *data, size_t size);
