/*
 * What a workload has missed without complaining, in case it then fails. The runtime notes it, and
 * the launcher compares the notes with what it knows itself, so it prints no text of the guest's.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MISSED_NAME_SLOTS = 96,
    REFUSED_PORT_SLOTS = 8,
};

/* A later note may take an earlier one's slot. None of this orders anything. */
struct clues {
    _Atomic uint32_t missed_names[MISSED_NAME_SLOTS];
    _Atomic uint16_t refused_ports[REFUSED_PORT_SLOTS]; /* of the sandbox's own loopback */
};

/* Where packages keep what their programs cannot do without. Only names directly in these count. */
static const char *const clue_folders[] = {"/etc/", "/opt/", "/var/lib/"};

enum {
    CLUE_FOLDER_COUNT = sizeof clue_folders / sizeof *clue_folders
};

/* It is never 0, which is an empty slot. */
static inline uint32_t clue_for_path(const char *path, size_t length) {
    uint32_t hash = 0x811c9dc5;
    for (size_t i = 0; i < length; i++) {
        hash = (hash ^ (uint8_t)path[i]) * 0x01000193;
    }
    return hash ? hash : 1;
}
